/* One run of a case, and what came of it. */
#ifndef TOOL_REPLAY_TRIAL_H
#define TOOL_REPLAY_TRIAL_H

#include "tool/replay/backend.h"
#include "tool/replay/cut.h"

struct trial {
    struct cut cut;
    bool is_timed;
    const char *save_path; /* for the cut case, or NULL */
};

enum replayed {
    REPLAYED_UNCHECKED,
    REPLAYED_RIGHT,
    REPLAYED_WRONG,
    REPLAYED_CRASHED
};

/* It has no pointers, since it goes from one process to another. */
struct outcome {
    enum replayed verdict;
    bool is_computing; /* a crash now is the kernel's */
    char words[1024];  /* the pattern's, or why it is unchecked, or how it crashed */
    char pattern[16];
    char buffer[sizeof((struct tensor *)0)->backend]; /* of the first weight */
    uint64_t values;
    double share_of_allowed;
    struct compared_value worst;
    bool is_unwritten; /* the worst */
    double time_ns;    /* the median */
    uint64_t timed_runs;
};

static inline bool outcome_fails(const struct outcome *outcome)
{
    return outcome->verdict == REPLAYED_WRONG || outcome->verdict == REPLAYED_CRASHED;
}

/* Fills in the outcome as it goes. Fails if there can be no verdict. */
void trial_run(const struct backend *backend, const struct op_case *whole,
               const struct trial *trial, struct outcome *outcome);

#endif
