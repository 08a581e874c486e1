/* The child is forked, and so has the case already. It gets each trial over a socket, writes the
 * outcome into shared memory, and answers with a byte. What it prints goes into a file in memory.
 */
#include "tool/replay/runner.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tool/base/files.h"
#include "tool/base/units.h"

enum {
    TAIL_BYTES = 8192,
    LONGEST_LINE = 400
};

struct shared {
    struct backend_facts facts;
    struct outcome outcome;
};

struct runner {
    struct runner_settings settings;
    struct shared *shared;
    pid_t child; /* or 0 */
    int socket;
    int log;

    /* In the child. */
    const struct backend *backend;
    struct trial trial;
};

#define SET_TEXT(array, ...) snprintf(array, sizeof(array), __VA_ARGS__)

static void describe_backend(const struct backend *backend, struct backend_facts *facts)
{
    SET_TEXT(facts->name, "%s", backend->backend_dev_name(backend->device));
    SET_TEXT(facts->description, "%s", backend->backend_dev_description(backend->device));
    SET_TEXT(facts->ggml, "%s", library_holding(backend->backend_dev_count));
    SET_TEXT(facts->library, "%s", library_holding(backend->family) ?: "");
    if (backend->version && backend->commit)
        SET_TEXT(facts->version, "%s (%s)", backend->version(), backend->commit());
    facts->has_threads = backend->has_threads;
}

static void run_trial(void *context)
{
    struct runner *runner = context;
    trial_run(runner->backend, runner->settings.op_case, &runner->trial, &runner->shared->outcome);
}

static void note_failure(const struct runner *runner, const struct failure *failure)
{
    runner->shared->outcome.verdict = REPLAYED_UNCHECKED;
    SET_TEXT(runner->shared->outcome.words, "%s", failure->message);
}

static void serve(void *context)
{
    struct runner *runner = context;
    const struct runner_settings *settings = &runner->settings;
    setenv("GGML_NO_BACKTRACE", "1", true); /* for which an abort would start a debugger */
    if (settings->variable)
        putenv((char *)settings->variable);
    runner->backend = backend_open(settings->library, settings->backend, settings->threads);
    describe_backend(runner->backend, &runner->shared->facts);
    struct failure failure;
    while (socket_receive(runner->socket, &runner->trial, sizeof runner->trial)) {
        if (!job_run(run_trial, runner, &failure))
            note_failure(runner, &failure);
        socket_send(runner->socket, "", 1);
    }
}

static void start(struct runner *runner)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        fail("cannot start a process for ggml: %s", strerror(errno));
    signal(SIGCHLD, SIG_DFL);
    pid_t child = fork();
    int error = errno;
    runner->socket = ends[child == 0];
    close(ends[child != 0]);
    if (child < 0)
        fail("cannot start a process for ggml: %s", strerror(error));
    if (child == 0) {
        struct failure failure;
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(runner->log, STDOUT_FILENO);
        dup2(runner->log, STDERR_FILENO);
        if (!job_run(serve, runner, &failure))
            note_failure(runner, &failure);
        _exit(0);
    }
    runner->child = child;
    uint64_t micros = MAX(runner->settings.timeout_ns / 1000, 1);
    struct timeval patience = {(time_t)(micros / 1000000), (suseconds_t)(micros % 1000000)};
    setsockopt(runner->socket, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
}

/* Returns its status, which the signal does not change if it has begun to end. */
static int end_child(struct runner *runner)
{
    int status = 0;
    kill(runner->child, SIGKILL);
    waitpid(runner->child, &status, 0);
    close(runner->socket);
    runner->child = 0;
    return status;
}

void runner_stop(struct runner *runner)
{
    if (runner->child)
        end_child(runner);
}

static void close_runner(void *context)
{
    struct runner *runner = context;
    runner_stop(runner);
    close(runner->log);
    munmap(runner->shared, sizeof *runner->shared);
}

struct runner *runner_new(struct runner_settings settings)
{
    struct runner *runner = NEW(struct runner);
    runner->settings = settings;
    runner->shared = mmap(NULL, sizeof *runner->shared, PROT_READ | PROT_WRITE,
                          MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    runner->log = memfd_create("ggml", MFD_CLOEXEC);
    if (runner->shared == MAP_FAILED || runner->log < 0 ||
        fcntl(runner->log, F_SETFL, O_APPEND) != 0)
        fail("cannot prepare a process for ggml: %s", strerror(errno));
    defer(close_runner, runner);
    return runner;
}

/* The line of a failed assertion, which a backtrace may follow, or else the last one. */
static const char *last_words(const struct runner *runner)
{
    char *rest = (char *)file_tail(format("/proc/self/fd/%d", runner->log), TAIL_BYTES).bytes;
    const char *words = NULL;
    for (char *line = NULL; *rest && (line = strtok_r(NULL, "\n", &rest));) {
        if (!words || !strstr(words, "GGML_ASSERT"))
            words = line;
    }
    return words ? format(": %.*s", LONGEST_LINE, words) : "";
}

static void explain_silence(struct runner *runner, bool is_late)
{
    int status = end_child(runner);
    struct outcome *outcome = &runner->shared->outcome;
    int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    /* An abort explains itself. Before another signal, the last line is about something else. */
    const char *how = signal ? format("died of signal %d (%s)%s", signal, strsignal(signal),
                                      signal == SIGABRT ? last_words(runner) : "")
                             : format("exited with %d%s", WEXITSTATUS(status), last_words(runner));
    if (!outcome->is_computing && (outcome->verdict != REPLAYED_UNCHECKED || outcome->words[0]))
        return;
    bool has_crashed =
        outcome->is_computing && signal != SIGKILL && signal != SIGINT && signal != SIGTERM;
    *outcome = (struct outcome){has_crashed ? REPLAYED_CRASHED : REPLAYED_UNCHECKED};
    if (is_late)
        SET_TEXT(outcome->words, "it took longer than the --timeout of %s",
                 show_duration((double)runner->settings.timeout_ns));
    else
        SET_TEXT(outcome->words, "%s%s", has_crashed ? "" : "outside the op, the process ", how);
}

struct outcome runner_try(struct runner *runner, const struct trial *trial)
{
    runner->shared->outcome = (struct outcome){0};
    if (ftruncate(runner->log, 0) != 0)
        fail("cannot empty ggml's log: %s", strerror(errno));
    if (!runner->child)
        start(runner);
    char answer = 0;
    errno = 0;
    if (!socket_send(runner->socket, trial, sizeof *trial) ||
        !socket_receive(runner->socket, &answer, 1))
        explain_silence(runner, errno == EAGAIN);
    return runner->shared->outcome;
}

const struct backend_facts *runner_facts(const struct runner *runner)
{
    return &runner->shared->facts;
}
