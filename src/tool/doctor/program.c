/* Inspects a program's file. */
#include "tool/doctor/program.h"

#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "core/python.h"
#include "core/ring/clock.h"
#include "tool/patch/plan.h"

#ifdef __x86_64__
enum {
    OWN_MACHINE = EM_X86_64
};
static const char SYSTEM_LOADER[] = "/lib64/ld-linux-x86-64.so.2";
#else
enum {
    OWN_MACHINE = EM_AARCH64
};
static const char SYSTEM_LOADER[] = "/lib/ld-linux-aarch64.so.1";
#endif

enum {
    MAX_INTERPRETERS = 4
};

static bool is_runnable(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

static const char *runnable_from(const char *folder, const char *path)
{
    path = folder && path[0] != '/' ? format("%s/%s", folder, path) : path;
    return is_runnable(path) ? path : NULL;
}

const char *find_command(const char *command, const char *folders, const char *start)
{
    if (strchr(command, '/'))
        return runnable_from(start, command);
    for (const char *at = folders && folders[0] ? folders : "/bin:/usr/bin";; at++) {
        int length = (int)strcspn(at, ":");
        const char *path = runnable_from(
            start, format("%.*s/%s", length ? length : 1, length ? at : ".", command));
        at += length;
        if (path || *at == '\0')
            return path;
    }
}

static const char *search_path(const char *command)
{
    return find_command(command, getenv("PATH"), NULL);
}

static const char *file_of(const struct program *program)
{
    return program->interpreter ? program->interpreter : program->path;
}

static bool gains_rights(const char *path)
{
    struct stat status;
    struct statvfs mount;
    if (stat(path, &status) != 0 || (statvfs(path, &mount) == 0 && mount.f_flag & ST_NOSUID))
        return false;
    return (status.st_mode & S_ISUID && status.st_uid != getuid()) ||
           (status.st_mode & S_ISGID && status.st_gid != getgid()) ||
           (getuid() != 0 && getxattr(path, "security.capability", NULL, 0) > 0);
}

static void read_elf(struct program *program, int file, const Elf64_Ehdr *header)
{
    program->is_elf = true;
    program->is_foreign =
        header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_machine != OWN_MACHINE;
    program->is_static = !program->is_foreign;
    for (unsigned i = 0; i < header->e_phnum && program->is_static; i++) {
        Elf64_Phdr segment;
        char loader[PATH_MAX] = "";
        if (pread(file, &segment, sizeof segment, (off_t)(header->e_phoff + i * sizeof segment)) !=
            sizeof segment)
            return;
        if (segment.p_type != PT_INTERP)
            continue;
        program->is_static = false;
        if (pread(file, loader, MIN(segment.p_filesz, sizeof loader - 1), (off_t)segment.p_offset) >
            0)
            program->is_foreign = strstr(loader, "ld-musl") != NULL;
    }
}

/* The program that a "#!" line names, looking through env. */
static const char *interpreter_in(char *line)
{
    line[strcspn(line, "\n")] = '\0';
    char *rest = NULL;
    const char *word = strtok_r(line + strlen("#!"), " \t", &rest);
    if (word && ends_with(text_of(word), "/env")) {
        do
            word = strtok_r(NULL, " \t", &rest);
        while (word && (word[0] == '-' || strchr(word, '=')));
    }
    return word ? search_path(format("%s", word)) : NULL;
}

/* Such as python, python3.12 or python3.13t. It may be a version manager's script. */
static const char *if_python(const char *path)
{
    const char *name = path ? basename(path) : "";
    if (!starts_with(name, "python"))
        return NULL;
    name += strlen("python");
    name += strspn(name, "0123456789.");
    return name[strspn(name, "dmt")] ? NULL : path;
}

struct program program_find(const char *command)
{
    struct program program = {.path = search_path(command), .leaves_python_alone = python_is_off()};
    program.python = if_python(program.path);
    for (int depth = 0; program.path && depth < MAX_INTERPRETERS; depth++) {
        union {
            Elf64_Ehdr elf;
            char text[256];
        } start = {.text = ""};
        int file = open(file_of(&program), O_RDONLY | O_CLOEXEC);
        bool was_read = file >= 0 && read(file, start.text, sizeof start.text - 1) > 0;
        if (was_read && memcmp(start.text, ELFMAG, SELFMAG) == 0)
            read_elf(&program, file, &start.elf);
        if (file >= 0)
            close(file);
        const char *interpreter = starts_with(start.text, "#!") ? interpreter_in(start.text) : NULL;
        if (!interpreter)
            break;
        program.interpreter = interpreter;
        program.python = program.python ?: if_python(interpreter);
    }
    program.is_privileged = program.path && gains_rights(file_of(&program));
    return program;
}

static bool prints_by(int file, uint64_t deadline_ns)
{
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    return now < deadline_ns &&
           poll(&(struct pollfd){file, POLLIN}, 1, (int)((deadline_ns - now) / 1000000)) > 0;
}

struct command_output output_of_command(const char *const *words)
{
    const size_t capacity = 256 << 10;
    struct command_output out = {allocate(capacity + 1, 1)};
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return out;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    pid_t child = 0;
    bool started = posix_spawn(&child, words[0], &actions, NULL, (char **)words, environ) == 0;
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    uint64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + COMMAND_TIMEOUT_S * 1000000000ULL;
    ssize_t got = 1;
    for (size_t size = 0; got > 0 && size < capacity; size += (size_t)got) {
        out.timed_out = !prints_by(ends[0], deadline_ns);
        got = out.timed_out ? 0 : read(ends[0], out.text + size, capacity - size);
    }
    close(ends[0]);
    if (started) {
        kill(child, SIGKILL);
        waitpid(child, NULL, 0);
    }
    return out;
}

static void note_file(struct program *program, const struct map *hooked, const char *path)
{
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return;
    struct patches plan = plan_patches(file, path, hooked, (struct patch_request){0});
    close(file);
    program->ggml = plan.has_ggml ? path : program->ggml;
    program->llama = plan.has_llama ? path : program->llama;
    program->whisper = plan.has_whisper ? path : program->whisper;
    program->is_ollama |= plan.is_ollama;
    program->is_patched |= plan.patches.count > 0;
    if (plan.is_pruned)
        program->unhooked = (struct diagnosis){
            "static-ggml",
            format("%s links llama.cpp statically, without some functions that Sonde needs.", path),
            PATCH_KEEP_FUNCTIONS};
    if (plan.code)
        program->unhooked = (struct diagnosis){plan.code, plan.message, plan.hint};
}

static void note_library(struct program *program, const struct map *hooked, const char *line)
{
    static const char failure[] = "error while loading shared libraries: ";
    const char *missing = strstr(line, failure);
    if (missing)
        program->missing =
            format("%.*s", (int)strcspn(missing + strlen(failure), ":"), missing + strlen(failure));
    const char *arrow = strstr(line, " => ");
    const char *address = strrchr(line, '(');
    if (!arrow || !address || address < arrow + strlen(" => /"))
        return;
    arrow += strlen(" => ");
    const char *path = format("%.*s", (int)(address - 1 - arrow), arrow);
    if (starts_with(line + strspn(line, "\t "), "libsonde."))
        program->sonde = path;
    else
        note_file(program, hooked, path);
}

void program_look_inside(struct program *program)
{
    char path[PATH_MAX];
    if (!program->is_elf || !realpath(file_of(program), path))
        return;
    if (!program->is_static && !program->is_foreign) {
        struct map hooked = hooked_functions();
        note_file(program, &hooked, format("%s", path));
        /* As ldd does. The system's own loader maps the libraries and runs none of their code. */
        char *list = output_of_command((const char *[]){SYSTEM_LOADER, "--list", path, NULL}).text;
        char *rest = NULL;
        for (char *line = strtok_r(list, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
            note_library(program, &hooked, line);
    }
}

struct diagnosis program_diagnose(const struct program *program)
{
    const char *file = file_of(program);
    if (program->is_privileged)
        return (struct diagnosis){
            "setuid",
            format(
                "%s is setuid or setgid, or has capabilities, so the loader keeps Sonde out of it.",
                file),
            "Record a copy without those bits. To use sudo, put it first: sudo sonde record -- "
            "COMMAND.",
            true};
    if (program->is_foreign)
        return (struct diagnosis){
            "foreign-binary", format("%s is built for another CPU or C library than Sonde.", file),
            "Sonde records 64-bit programs that use glibc. Rebuild the program for this system.",
            true};
    if (program->is_static)
        return (struct diagnosis){
            "static-binary", format("%s is a static binary, which loads no libraries.", file),
            "Link it without -static. It may still hold llama.cpp itself.", true};
    if (program->missing)
        return (struct diagnosis){
            "missing-library",
            format("%s cannot start: the loader does not find %s.", file, program->missing),
            "Install it, or add its folder to LD_LIBRARY_PATH.", true};
    if (program->unhooked.code && !program->sonde)
        return (struct diagnosis){program->unhooked.code, program->unhooked.message,
                                  program->unhooked.hint, !program->llama && !program->ggml};
    if (program->ggml || program->llama || program->sonde || program->is_ollama)
        return (struct diagnosis){0};
    if (program->python && program->leaves_python_alone)
        return (struct diagnosis){"no-runtime", "The watching of Python's runtimes is turned off.",
                                  "Leave out --no-python, and unset " PYTHON_VARIABLE "."};
    if (program->python)
        return (struct diagnosis){
            "no-runtime", "No runtime was found: Python ran no model that Sonde watches.",
            "PyTorch, vLLM, ONNX Runtime and llama-cpp-python are recorded once they run a model, "
            "also in a child process, unless LD_PRELOAD or SONDE_SESSION is cleared on the way. To "
            "mark your own code, see docs/python.md."};
    return (struct diagnosis){
        "no-runtime", format("No runtime was found: %s links neither ggml nor libsonde.", file),
        "One that it loads later, or that a child process such as Python runs, is recorded unless "
        "LD_PRELOAD or SONDE_SESSION is cleared on the way. To mark your own code, see "
        "docs/c-api.md."};
}
