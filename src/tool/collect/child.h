/* Runs the program as if Sonde were not there: same terminal, same process group, same signals. */
#ifndef TOOL_COLLECT_CHILD_H
#define TOOL_COLLECT_CHILD_H

#include <signal.h>

#include "tool/collect/descendants.h"

struct child {
    pid_t pid;
    int start_error; /* an errno, if the program could not be started */
    int signals;     /* readable when child_attend() has work */
    int status;      /* as waitpid() gives it */
    struct totals_event totals;
    bool has_ended;
    bool group_was_continued; /* for the caller to clear, like the next */
    bool was_told_to_stop;    /* by Ctrl-C, say */
    struct descendants descendants;
    bool adopts_orphans;
    /* In place of the recorder's standard output and error, or 0. child_start() closes them. */
    int output;
    int errors;

    bool
        keeps_user_signals; /* SIGUSR1 and SIGUSR2 are the recorder's, unless the group gets them */
    unsigned user_signals[2]; /* how many of each have come */
    int witness;
    unsigned unanswered; /* questions to it */
    sigset_t inherited_mask;
    struct sigaction inherited_action; /* for SIGCHLD */
};

/* From here until the job ends, signals wait for child_attend() and do not end the recorder. */
struct child *child_prepare(void);

void child_start(struct child *child, char *const *command, char *const *environment);

/* Passes signals on while the program runs, and collects it and the orphans that have ended. */
void child_attend(struct child *child);

/* From now until the next call, Ctrl-C reaches the recorder alone. */
void child_shield_orphans(struct child *child);
void child_end_shield(struct child *child);

/* Lets signals end the recorder again. */
void child_release_signals(struct child *child);

#endif
