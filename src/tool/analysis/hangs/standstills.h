/* The standstills that the recorder saw, and which of them are hangs. */
#ifndef TOOL_ANALYSIS_HANGS_STANDSTILLS_H
#define TOOL_ANALYSIS_HANGS_STANDSTILLS_H

#include "tool/analysis/hangs/hangs.h"
#include "tool/model/standing.h"

/* The worst first. */
enum outcome {
    OUTCOME_OPEN,
    OUTCOME_DIED,
    OUTCOME_ABANDONED,
    OUTCOME_FAILED, /* its pass */
    OUTCOME_WENT_ON
};

struct hang {
    struct process_id process;
    struct standstill_event event; /* the latest */
    struct standing standing;
    VECTOR(struct thread_state_event) threads;
    bool is_certain;     /* nothing can have been working for the request */
    uint64_t allowed_ns; /* otherwise: how long that work may take */
    int64_t expected_ns; /* by the model's earlier passes, or UNKNOWN */
    enum outcome outcome;
    uint64_t since;
    uint64_t until; /* 0 while it lasts */
};

/* What a model's passes have taken. */
struct pace {
    double slowest_ns; /* for each token */
    uint64_t queued;   /* tokens of passes whose results have not been taken */
};

struct hangs {
    const struct trace *trace;
    VECTOR(struct pace) paces; /* by model */
    VECTOR(struct hang) open;  /* standstills, which may be no hang */
    VECTOR(struct hang) past;  /* the worst hangs */
    uint64_t past_count;
};

uint64_t hang_ns(const struct hangs *hangs, const struct hang *hang);

/* NULL without one. `count` is of all. */
const struct hang *hangs_worst(const struct hangs *hangs, uint64_t *count);

#endif
