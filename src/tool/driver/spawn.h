/* Runs a command to its end, in a process group of its own, and measures it. */
#ifndef TOOL_DRIVER_SPAWN_H
#define TOOL_DRIVER_SPAWN_H

#include <sys/types.h>

#include "tool/driver/words.h"

struct spawn {
    words words;
    const char *out; /* the files for its output; NULL discards it */
    const char *err;
    uint64_t timeout_ns; /* or 0 */
    const char *folder;  /* these two are inherited if they are NULL */
    char *const *environment;
    bool is_recorder; /* which must live to pass a signal on, so it is not killed with Sonde */
    /* For a server: called once it has been started. When this returns, it is stopped. */
    void (*attend)(void *context, pid_t pid, uint64_t deadline);
    void *context;
};

struct ending {
    int start_error; /* an errno; the rest is then empty */
    pid_t pid;
    int status; /* as a shell gives it: 128 + N for signal N */
    int signal;
    bool timed_out;
    bool was_stopped; /* by Sonde, for any reason */
    uint64_t wall_ns;
    uint64_t cpu_ns; /* these two cover the children that it waited for */
    uint64_t peak_bytes;
};

/* From here on, a signal that would end Sonde ends the running command instead. */
void spawn_take_signals(void);

/* That signal, or 0 while none has come. */
int spawn_interruption(void);

/* For `attend`. */
bool spawn_has_ended(pid_t pid);

/* On a timeout or an interruption, the whole group is ended. */
struct ending spawn_run(const struct spawn *spawn);

static inline bool ending_is_good(struct ending ending)
{
    return !ending.start_error && !ending.status && !ending.timed_out;
}

/* "exited with 3: out of cheese", with the last line of its errors. */
const char *ending_in_words(const struct spawn *spawn, struct ending ending);

#endif
