/* The process that accepts connections under --verify. */
#include "tool/verify/listener.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/verify/protocol.h"
#include "tool/base/files.h"
#include "tool/verify/verifier.h"

/* Returns as fork() does. The child ends with its parent. */
static pid_t fork_dependent(void)
{
    pid_t parent = getpid(), child = fork();
    if (child == 0 && (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent))
        _exit(0);
    return child;
}

static bool has_hung_up(int socket)
{
    return poll(&(struct pollfd){socket}, 1, 0) > 0;
}

static _Noreturn void accept_connections(int listening, struct verifier_settings settings)
{
    prctl(PR_SET_NAME, "sonde-verify");
    signal(SIGCHLD, SIG_IGN);
    for (;;) {
        settings.socket = session_accept(settings.session, listening);
        if (settings.socket < 0)
            _exit(0);
        socket_set_timeout(settings.socket, 0);
        if (fork_dependent() == 0) {
            struct failure failure;
            close(listening);
            if (!job_run(verifier_serve, &settings, &failure) && !has_hung_up(settings.socket))
                fprintf(stderr, "sonde: the verifier stopped: %s\n", failure.message);
            _exit(0);
        }
        close(settings.socket);
    }
}

static void stop(void *context)
{
    const pid_t *listener = context;
    kill(*listener, SIGKILL);
    waitpid(*listener, NULL, 0);
}

/* A case holds whole rows of activations, which give the text away. Nothing goes beside a device or
 * a pipe. */
static const char *case_stem(const struct session *session, const char *trace_path)
{
    struct text stem = text_of(trace_path);
    stem.size -= ends_with(stem, ".sonde") ? strlen(".sonde") : 0;
    return session->omit_content || file_size(trace_path) < 0 ? NULL : text_copy(stem).bytes;
}

void listener_start(const struct session *session, const char *trace_path)
{
    pid_t *listener = NEW(pid_t);
    struct verifier_settings settings = {session, case_stem(session, trace_path)};
    int listening = session_listen(session, VERIFY_SERVICE);
    bool is_ready = listening >= 0 && (*listener = fork_dependent()) >= 0;
    if (is_ready && *listener == 0) {
        settings.cases_made = mmap(NULL, sizeof *settings.cases_made, PROT_READ | PROT_WRITE,
                                   MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        settings.case_stem = settings.cases_made == MAP_FAILED ? NULL : settings.case_stem;
        accept_connections(listening, settings);
    }
    int error = errno;
    if (listening >= 0)
        close(listening);
    if (!is_ready)
        fail("cannot start the verifier: %s", strerror(error));
    defer(stop, listener);
}
