/* What the parts of `tune` share. */
#ifndef TOOL_DRIVER_TUNE_SESSION_H
#define TOOL_DRIVER_TUNE_SESSION_H

#include "tool/driver/tables.h"
#include "tool/driver/traffic/llama_run.h"
#include "tool/driver/tune/options.h"
#include "tool/render/progress.h"

enum {
    MOST_CHANGES = 64, /* a bit for each */
    MOST_TRIES = 24
};

/* Why a command may not be taken, whatever its speed. */
enum refusal {
    REFUSAL_NONE,
    REFUSAL_TOO_SLOW, /* to wait for */
    REFUSAL_FAILED,
    REFUSAL_WRONG,
    REFUSAL_LOSSY,
    REFUSAL_UNCHECKED,
    REFUSAL_OTHER_WORK,
    REFUSAL_MEMORY,
    REFUSAL_NO_EFFECT
};

/* The user's command with some changes. */
struct candidate {
    uint64_t changes;
    struct llama_command command;
    VECTOR(json_t *) runs; /* the metrics of each in the search */
    uint64_t last_run;     /* its number among all runs */
    uint64_t run_ns;       /* the time that Sonde took over that one */
    double kl;             /* from the user's command; NaN if it is not known */
    enum refusal refusal;
    const char *reason;
};

struct change {
    words words;
    const char *label;
    const char *why;
    const struct llama_option *group; /* or NULL */
    bool is_lossy;
    bool is_draft; /* so that it does nothing unless something is drafted */

    /* From the last time that it was tried; NULL before. */
    struct candidate *with;
    struct candidate *without;
};

struct tune {
    const struct tune_options *options;
    const struct traffic *traffic;
    const char *metric;
    struct result *result;
    struct progress *progress;
    uint64_t start;
    uint64_t runs;

    /* Of the first run, which all others must match. */
    const char *reference;
    json_t *first;
    struct text answers;

    VECTOR(struct change) changes;
    VECTOR(struct candidate *) candidates;
    struct candidate *own;
    struct candidate *best;
    VECTOR(json_t *) confirming[2]; /* the runs of `own` and of `best` */
};

/* trials.c. Each of these returns NULL or false for an interruption, and after setting the
 * candidate's refusal. If that is the user's own command, they add the finding `run-failed`. */

/* Records the user's command in full, as the reference. */
bool trial_first(struct tune *tune);

/* With `checks_quality`, it also keeps the logits and holds them against the reference. */
json_t *trial_timed(struct tune *tune, struct candidate *candidate, bool checks_quality);

/* Holds its kernels against arithmetic. */
bool trial_verified(struct tune *tune, struct candidate *candidate);

double trial_median(const struct candidate *candidate, const char *metric);
bool is_over_memory(const struct tune *tune, const struct candidate *candidate);

/* plan.c */
void plan_tries(struct tune *tune);
void plan_from_profile(struct tune *tune);

/* The best so far, with this change in place of any that it excludes. */
struct candidate *candidate_with(struct tune *tune, const struct change *change);

/* The labels of its changes. */
const char *candidate_label(const struct tune *tune, const struct candidate *candidate);

static inline bool has_change(const struct tune *tune, const struct candidate *candidate,
                              const struct change *change)
{
    return candidate->changes >> (change - tune->changes.items) & 1;
}

/* search.c */
void search(struct tune *tune);

/* The change that gets the next run; NULL if none is worth one, or there is no time. */
struct change *search_next(struct tune *tune);

/* Whether a change that has run was worse by more than noise. */
bool search_has_lost(const struct tune *tune, const struct change *change);

/* Of the metric, as the search saw it. */
double search_ratio(const struct tune *tune, const struct candidate *from,
                    const struct candidate *to);

/* How many pairs of runs should prove the best one's gain, and fit in the time. `noise` is the
 * deviation of the logarithm of a pair's ratio, or NaN for the search's. */
uint64_t pairs_to_confirm(const struct tune *tune, double noise);

/* report.c */

/* From the confirmation. It has no metric if there are no such figures. */
struct compared confirmed(const struct tune *tune, const char *metric);

void report_tuning(struct tune *tune);

#endif
