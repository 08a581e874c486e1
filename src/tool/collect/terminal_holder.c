/* A process that stands in the terminal's foreground while the recorder waits. */
#include "tool/collect/terminal_holder.h"

#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static bool pass_terminal(pid_t from, pid_t to)
{
    int terminal = open("/dev/tty", O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (terminal < 0)
        return false;
    bool has_passed = tcgetpgrp(terminal) == from && tcsetpgrp(terminal, to) == 0;
    close(terminal);
    return has_passed;
}

static _Noreturn void hold(pid_t recorder)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    closefrom(0);
    prctl(PR_SET_NAME, "sonde-terminal");
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    while (getppid() == recorder) {
        int signal = sigwaitinfo(&all, NULL);
        if (signal == SIGINT || signal == SIGQUIT || signal == SIGHUP)
            kill(recorder, signal);
    }
    _exit(0);
}

static void end(pid_t holder)
{
    kill(holder, SIGKILL);
    waitpid(holder, NULL, 0);
}

pid_t terminal_holder_start(void)
{
    pid_t recorder = getpid();
    pid_t holder = fork();
    if (holder == 0)
        hold(recorder);
    if (holder < 0)
        return 0;
    if (setpgid(holder, holder) == 0 && pass_terminal(getpgrp(), holder))
        return holder;
    end(holder);
    return 0;
}

void terminal_holder_stop(pid_t holder)
{
    pass_terminal(holder, getpgrp());
    end(holder);
}
