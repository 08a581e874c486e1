/* Starts a command, and waits for it, its time limit or a signal. */
#include "tool/driver/spawn.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/ring/clock.h"
#include "tool/base/files.h"
#include "tool/base/units.h"

enum {
    TAIL_SIZE = 2048,
    LONGEST_LAST_WORDS = 300
};

/* Between SIGTERM and SIGKILL, for a recorder to close its file. */
static const uint64_t GRACE_NS = 2000000000;

static sigset_t interrupting, inherited_mask;
static int interruption;

void spawn_take_signals(void)
{
    static const int signals[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};
    sigemptyset(&interrupting);
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        struct sigaction action;
        if (sigaction(signals[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&interrupting, signals[i]);
    }
    sigset_t blocked = interrupting;
    sigaddset(&blocked, SIGCHLD);
    sigprocmask(SIG_BLOCK, &blocked, &inherited_mask);
    signal(SIGCHLD, SIG_DFL);
}

int spawn_interruption(void)
{
    if (!interruption)
        interruption = MAX(sigtimedwait(&interrupting, NULL, &(struct timespec){0}), 0);
    return interruption;
}

static bool redirect(int descriptor, const char *path, int flags)
{
    int file = open(path ? path : "/dev/null", flags, 0666);
    return file == descriptor || (file >= 0 && dup2(file, descriptor) >= 0 && close(file) == 0);
}

/* Tells `report` when the program starts, so that the fork is not timed; and then any error. */
static _Noreturn void become(const struct spawn *spawn, int report)
{
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, spawn->is_recorder ? SIGTERM : SIGKILL);
    sigprocmask(SIG_SETMASK, &inherited_mask, NULL);
    int writing = O_WRONLY | O_CREAT | O_TRUNC | O_APPEND;
    bool is_ready = redirect(STDIN_FILENO, NULL, O_RDONLY) &&
                    redirect(STDOUT_FILENO, spawn->out, writing) &&
                    redirect(STDERR_FILENO, spawn->err, writing) &&
                    (!spawn->folder || chdir(spawn->folder) == 0);
    if (spawn->environment)
        environ = (char **)spawn->environment;
    uint64_t start = clock_ns(CLOCK_MONOTONIC);
    if (write(report, &start, sizeof start) > 0 && is_ready)
        execvp(spawn->words.items[0], (char *const *)spawn->words.items);
    int error = errno;
    _exit(write(report, &error, sizeof error) < 0);
}

/* Kills a recorder's whole group if Sonde is killed. The recorder only passes on one SIGTERM then,
 * which a program may outlive. Returns its pid, or -1. */
static pid_t start_guard(pid_t group)
{
    pid_t parent = getpid();
    pid_t guard = fork();
    if (guard != 0)
        return guard;
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    setpgid(0, 0);
    closefrom(0);
    prctl(PR_SET_PDEATHSIG, SIGHUP);
    while (getppid() == parent)
        sigwaitinfo(&all, NULL);
    _exit(kill(-group, SIGKILL) != 0);
}

/* It stays a zombie, so that the group's number cannot go to another. */
bool spawn_has_ended(pid_t pid)
{
    siginfo_t info = {0};
    return waitid(P_PID, (id_t)pid, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0;
}

/* Returns false if the deadline or a signal came first. */
static bool await(pid_t pid, uint64_t deadline)
{
    sigset_t awaited = interrupting;
    sigaddset(&awaited, SIGCHLD);
    while (!spawn_has_ended(pid)) {
        uint64_t now = clock_ns(CLOCK_MONOTONIC);
        if (now >= deadline)
            return false;
        uint64_t left = deadline - now;
        int signal = sigtimedwait(
            &awaited, NULL,
            &(struct timespec){(time_t)(left / 1000000000), (long)(left % 1000000000)});
        if (signal > 0 && signal != SIGCHLD) {
            interruption = signal;
            return false;
        }
    }
    return true;
}

static void collect(struct ending *ending)
{
    int status = 0;
    struct rusage usage = {0};
    wait4(ending->pid, &status, 0, &usage);
    ending->signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    ending->status = ending->signal ? 128 + ending->signal : WEXITSTATUS(status);
    ending->cpu_ns = rusage_cpu_ns(&usage);
    ending->peak_bytes = (uint64_t)usage.ru_maxrss * 1024;
}

static void see_out(const struct spawn *spawn, uint64_t start, struct ending *ending)
{
    uint64_t deadline = spawn->timeout_ns ? start + spawn->timeout_ns : (uint64_t)INT64_MAX;
    pid_t guard = spawn->is_recorder ? start_guard(ending->pid) : -1;
    if (spawn->attend)
        spawn->attend(spawn->context, ending->pid, deadline);
    ending->was_stopped = !await(ending->pid, spawn->attend ? 0 : deadline);
    uint64_t end = clock_ns(CLOCK_MONOTONIC);
    ending->wall_ns = end - start;
    ending->timed_out = ending->was_stopped && !interruption && end >= deadline;
    /* llama-server's handler can deadlock, and a second signal then ends it. */
    for (int tries = spawn->attend ? 2 : 1; ending->was_stopped && tries > 0; tries--) {
        kill(-ending->pid, SIGTERM);
        await(ending->pid, end += GRACE_NS);
    }
    if (ending->was_stopped || spawn->is_recorder)
        kill(-ending->pid, SIGKILL);
    if (guard > 0 && kill(guard, SIGKILL) == 0)
        waitpid(guard, NULL, 0);
}

struct ending spawn_run(const struct spawn *spawn)
{
    /* A child's peak memory begins at what it shares with its parent. */
    malloc_trim(0);
    int report[2];
    if (pipe2(report, O_CLOEXEC) != 0)
        return (struct ending){errno};
    struct ending ending = {.pid = fork()};
    if (ending.pid == 0)
        become(spawn, report[1]);
    int error = ending.pid < 0 ? errno : 0;
    close(report[1]);
    uint64_t start = 0;
    if (!error && read(report[0], &start, sizeof start) == sizeof start)
        see_out(spawn, start, &ending);
    if (!error) {
        collect(&ending);
        error = read(report[0], &error, sizeof error) == sizeof error ? error : 0;
    }
    close(report[0]);
    return error ? (struct ending){error} : ending;
}

/* Leaves out what `sonde record` adds. */
static const char *last_words_in(const char *path)
{
    struct text tail = file_tail(path, TAIL_SIZE);
    const char *end = strstr(tail.bytes, "sonde: nothing was recorded");
    end = end ? end : tail.bytes + tail.size;
    while (end > tail.bytes && isspace((unsigned char)end[-1]))
        end--;
    const char *start = end;
    while (start > tail.bytes && start[-1] != '\n' && end - start < LONGEST_LAST_WORDS)
        start--;
    return start < end ? format("%.*s", (int)(end - start), start) : NULL;
}

const char *ending_in_words(const struct spawn *spawn, struct ending ending)
{
    if (ending.start_error)
        return format("could not start %s: %s", spawn->words.items[0],
                      strerror(ending.start_error));
    if (ending.timed_out)
        return format("timed out after %s", show_duration((double)spawn->timeout_ns));
    const char *last = spawn->err ? last_words_in(spawn->err) : NULL;
    return format("%s%s%s",
                  ending.signal
                      ? format("died of signal %d (%s)", ending.signal, strsignal(ending.signal))
                      : format("exited with %d", ending.status),
                  last ? ": " : "", last ? last : "");
}
