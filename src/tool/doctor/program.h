/* What can be observed in a program, judged from its file without running it. */
#ifndef TOOL_DOCTOR_PROGRAM_H
#define TOOL_DOCTOR_PROGRAM_H

#include "core/common.h"

struct diagnosis {
    const char *code; /* NULL if nothing is in the way */
    const char *message;
    const char *hint;
    bool is_certain; /* rather than something that the program may yet load */
};

struct program {
    const char *path;         /* NULL if there is no such command */
    const char *interpreter;  /* of a script; the rest is then about that */
    const char *python;       /* the Python that it is or that runs it, or NULL */
    bool leaves_python_alone; /* the user has turned the watching off */
    bool is_elf;
    bool is_static;
    bool is_privileged; /* gains rights when it starts, so the loader ignores preloads */
    bool is_foreign;    /* for another CPU or C library, where a preload would stop it starting */

    /* From program_look_inside(). */
    const char *ggml; /* the file in which each can be hooked, or NULL */
    const char *llama;
    const char *whisper;
    const char *sonde;
    const char *missing; /* a library that the loader cannot find */
    bool is_ollama;
    bool is_patched;           /* some hooks will be written into its memory */
    struct diagnosis unhooked; /* about a ggml in it that cannot be hooked */
};

/* As execvp() would, with this PATH and in the folder `start`. Both may be NULL, and so may the
 * result. */
const char *find_command(const char *command, const char *folders, const char *start);

enum {
    COMMAND_TIMEOUT_S = 20
};

struct command_output {
    char *text; /* the start of what it printed on both streams */
    bool timed_out;
};

/* `words` begins with a path, and ends with NULL. */
struct command_output output_of_command(const char *const *words);

/* Cheap: reads the file's headers. */
struct program program_find(const char *command);

/* Asks the loader for its libraries, and reads their symbols and its own. */
void program_look_inside(struct program *program);

/* Why nothing would be recorded. Call program_look_inside() first. */
struct diagnosis program_diagnose(const struct program *program);

#endif
