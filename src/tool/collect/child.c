/* Starts the program and passes signals on to it.
 *
 * A signal to the whole process group, as from Ctrl-C, reaches the program by itself and must not
 * be sent again: llama-server takes a second SIGINT for an order to die at once. A signal to the
 * recorder alone must be passed on. Nothing in a signal says which it was, so a witness sits in the
 * same group with all signals blocked, and is asked whether it got one too. */
#include "tool/collect/child.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tool/base/job.h"
#include "tool/collect/process_stats.h"
#include "tool/collect/terminal_holder.h"

enum {
    WITNESS_TIMEOUT_MS = 1000
};

static const int passed_on[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM};

static bool take_pending(int signal)
{
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, signal);
    return sigtimedwait(&one, NULL, &(struct timespec){0}) == signal;
}

static _Noreturn void be_witness(int socket)
{
    prctl(PR_SET_NAME, "signal-witness");
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    /* It must not keep the other end of anybody's pipe open. */
    dup2(socket, 0);
    closefrom(1);
    for (char signal = 0; read(0, &signal, 1) == 1;) {
        char got_it = (char)take_pending(signal);
        if (write(0, &got_it, 1) != 1)
            break;
    }
    _exit(0);
}

/* Returns a socket to it, or -1. It is a grandchild, so that the program is the only child. */
static int start_witness(void)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return -1;
    pid_t middle = fork();
    if (middle == 0) {
        if (fork() == 0)
            be_witness(ends[1]);
        _exit(0);
    }
    close(ends[1]);
    if (middle > 0)
        waitpid(middle, NULL, 0);
    return ends[0];
}

/* The kernel signals the younger members of a group first, so the witness has it by now. A witness
 * that was held up first answers the earlier questions. */
static bool group_got(struct child *child, int signal)
{
    char byte = (char)signal;
    struct pollfd reply = {child->witness, POLLIN, 0};
    if (send(child->witness, &byte, 1, MSG_NOSIGNAL) != 1)
        return false;
    for (child->unanswered++; child->unanswered > 0; child->unanswered--) {
        if (poll(&reply, 1, WITNESS_TIMEOUT_MS) != 1 || read(child->witness, &byte, 1) != 1)
            return false;
    }
    return byte;
}

static void close_child(void *context)
{
    struct child *child = context;
    if (child->signals >= 0)
        close(child->signals);
    if (child->witness >= 0)
        close(child->witness);
}

static sigset_t signals_taken(void)
{
    sigset_t taken;
    sigemptyset(&taken);
    for (size_t i = 0; i < COUNT_OF(passed_on); i++)
        sigaddset(&taken, passed_on[i]);
    sigaddset(&taken, SIGCHLD);
    sigaddset(&taken, SIGCONT);
    return taken;
}

struct child *child_prepare(void)
{
    struct child *child = NEW(struct child);
    child->signals = child->witness = -1;
    defer(close_child, child);
    sigset_t taken = signals_taken();
    child->signals = signalfd(-1, &taken, SFD_CLOEXEC | SFD_NONBLOCK);
    if (child->signals < 0)
        fail("cannot watch for signals: %s", strerror(errno));
    /* A write that fails must say so, rather than end the recorder. */
    sigaddset(&taken, SIGPIPE);
    sigaddset(&taken, SIGXFSZ);
    sigprocmask(SIG_BLOCK, &taken, &child->inherited_mask);
    /* Waking when the program is stopped or continued would only take a core from it. */
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL, .sa_flags = SA_NOCLDSTOP},
              &child->inherited_action);
    return child;
}

void child_start(struct child *child, char *const *command, char *const *environment)
{
    child->witness = start_witness();
    descendants_begin(&child->descendants, child->adopts_orphans);
    int errors[2];
    if (pipe2(errors, O_CLOEXEC) != 0) {
        child->start_error = errno;
        return;
    }
    child->pid = fork();
    if (child->pid == 0) {
        sigaction(SIGCHLD, &child->inherited_action, NULL);
        sigprocmask(SIG_SETMASK, &child->inherited_mask, NULL);
        if (child->output)
            dup2(child->output, STDOUT_FILENO);
        if (child->errors)
            dup2(child->errors, STDERR_FILENO);
        execvpe(command[0], command, environment);
        int error = errno;
        _exit(write(errors[1], &error, sizeof error) < 0);
    }
    if (child->pid < 0)
        child->start_error = errno;
    if (child->output && child->output != child->errors)
        close(child->output);
    if (child->errors)
        close(child->errors);
    close(errors[1]);
    if (read(errors[0], &child->start_error, sizeof child->start_error) > 0)
        waitpid(child->pid, NULL, 0);
    close(errors[0]);
    child->descendants.program = child->pid;
}

/* nohup ignores SIGHUP, but a signal that is blocked comes all the same. */
static bool asks_to_stop(int signal)
{
    struct sigaction action;
    if (signal == SIGHUP)
        return sigaction(signal, NULL, &action) != 0 || action.sa_handler != SIG_IGN;
    return signal == SIGINT || signal == SIGQUIT || signal == SIGTERM;
}

static void take_signal(struct child *child, int number, pid_t sender)
{
    bool has_it =
        group_got(child, number) && (child->has_ended || getpgid(child->pid) == getpgrp());
    child->was_told_to_stop |= asks_to_stop(number);
    /* `timeout` and systemd follow SIGTERM with SIGCONT, whether or not anything was stopped. */
    if (number == SIGCONT)
        child->group_was_continued |= has_it && !child->was_told_to_stop;
    else if (!has_it && child->keeps_user_signals && (number == SIGUSR1 || number == SIGUSR2))
        child->user_signals[number == SIGUSR2]++;
    else if (!has_it && !child->has_ended && sender != child->pid)
        kill(child->pid, number);
}

/* While the terminal is lent out, a member of the group that uses it, such as a pager, has the
 * whole group stopped. The recorder takes that signal instead, and sets them going again. */
static void watch_terminal_signals(struct child *child, bool watches)
{
    sigset_t taken = signals_taken();
    sigset_t both;
    sigemptyset(&both);
    sigaddset(&both, SIGTTIN);
    sigaddset(&both, SIGTTOU);
    if (watches)
        sigorset(&taken, &taken, &both);
    else if (take_pending(SIGTTIN) || take_pending(SIGTTOU))
        kill(0, SIGCONT);
    signalfd(child->signals, &taken, 0);
    sigprocmask(watches ? SIG_BLOCK : SIG_UNBLOCK, &both, NULL);
}

static void yield_terminal(struct child *child)
{
    child_end_shield(child);
    kill(0, SIGCONT);
}

void child_attend(struct child *child)
{
    for (struct signalfd_siginfo signal;
         read(child->signals, &signal, sizeof signal) == sizeof signal;) {
        int number = (int)signal.ssi_signo;
        if (number == SIGTTIN || number == SIGTTOU)
            yield_terminal(child);
        else if (number != SIGCHLD)
            take_signal(child, number, (pid_t)signal.ssi_pid);
    }
    if (!child->has_ended && process_stats_reap(child->pid, &child->status, &child->totals)) {
        child->has_ended = true;
        child->descendants.program = 0;
    }
    descendants_reap(&child->descendants);
}

void child_shield_orphans(struct child *child)
{
    watch_terminal_signals(child, true);
    child->descendants.terminal_holder = terminal_holder_start();
    if (!child->descendants.terminal_holder)
        watch_terminal_signals(child, false);
}

void child_end_shield(struct child *child)
{
    if (!child->descendants.terminal_holder)
        return;
    terminal_holder_stop(child->descendants.terminal_holder);
    child->descendants.terminal_holder = 0;
    watch_terminal_signals(child, false);
}

void child_release_signals(struct child *child)
{
    sigset_t mask = child->inherited_mask;
    sigaddset(&mask, SIGPIPE);
    sigaddset(&mask, SIGXFSZ);
    /* Those that came as the program ended were meant for it. */
    for (size_t i = 0; i < COUNT_OF(passed_on); i++)
        take_pending(passed_on[i]);
    sigprocmask(SIG_SETMASK, &mask, NULL);
}
