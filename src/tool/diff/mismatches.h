/* The hyperparameters in which two runs differ.
 *
 * A run's value is what its ops were given. Where the trace has no such parameters, it is what the
 * model's file or its engine says. */
#ifndef TOOL_DIFF_MISMATCHES_H
#define TOOL_DIFF_MISMATCHES_H

#include "tool/dialect/hyperparameters.h"
#include "tool/diff/run.h"

struct mismatch {
    const struct hyperparameter *which;
    const char *a;
    const char *b;
    int64_t layer;                 /* the first in which they differ; UNKNOWN if no op takes it */
    const struct graph_node *node; /* that was given one of the two, or NULL */
    uint64_t from_position;        /* a window changes nothing before it is full */
    bool is_certain;               /* an option may override a file, but not what an op was given */
};

struct mismatches {
    VECTOR(struct mismatch) all;
    size_t compared; /* the hyperparameters that both runs tell */
};

struct mismatches find_mismatches(const struct run *a, const struct run *b);

bool mismatch_shows_in(const struct mismatch *mismatch, const struct graph_node *node);

/* A sentence, and another if a file shows where the value comes from. */
const char *mismatch_words(const struct run *a, const struct run *b,
                           const struct mismatch *mismatch);

void add_mismatch_evidence(struct finding *finding, const struct mismatch *mismatch);

/* What the file or the engine says of the first layer, or NULL. */
const char *stated_value(const struct run *run, const char *key);

#endif
