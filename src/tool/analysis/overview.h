/* The facts that head every report: what ran, and how fast. */
#ifndef TOOL_ANALYSIS_OVERVIEW_H
#define TOOL_ANALYSIS_OVERVIEW_H

#include "tool/model/query.h"
#include "tool/result/result.h"
#include "tool/stats/distribution.h"

struct phase_totals {
    uint64_t batches;
    uint64_t tokens;     /* that went through those batches */
    uint64_t batch_ns;   /* with the wait for their results */
    uint64_t off_cpu_ns; /* of that, which is no operation's */
    uint64_t graph_ns;
    uint64_t node_ns;
    uint64_t stage_ns[STAGE_LIMIT];

    /* Under --keep, the part of those whose nodes were not timed. It is without `off_cpu_ns`. */
    uint64_t untimed_batches;
    uint64_t untimed_tokens;
    uint64_t untimed_ns;
};

/* The request that fared worst by some measure. */
struct worst {
    uint64_t ns; /* 0 for none */
    uint64_t request;
};

/* Of a whole run, or of one of its models. */
struct overview {
    const struct trace *trace;
    const struct query *query;
    struct phase_totals phases[PHASE_LIMIT];
    VECTOR(struct overview *) by_model; /* of a whole run; NULL for one that did nothing */
    uint64_t load_ns;
    uint64_t logged_load_ns; /* by a server, for runners whose loading cannot be seen */
    uint64_t warmup_ns;
    uint64_t builds;
    uint64_t prompt_tokens;
    uint64_t generated_tokens;
    uint64_t requests;
    uint64_t cancelled;
    uint64_t first_prompt;   /* the tokens of the first request that got a token */
    uint64_t checked_tokens; /* in decode passes that checked several positions of a request */
    uint64_t kept_tokens;    /* that came of those */
    uint64_t draft_ns;       /* of the drafting that its decoding waited for */
    uint64_t encoder_ns;     /* in which its encoder read its prompts */
    VECTOR(bool) is_backend; /* by name */
    bool has_device;         /* among those, once it is finished */
    uint64_t first_runner;   /* 1 + the serial of the first batch's thread */
    bool may_overlap;        /* since other threads ran batches too */
    struct distribution first_token;
    struct distribution latency; /* of the other tokens */

    /* These have one value for each request. */
    struct distribution queue;
    struct distribution per_token;
    struct distribution total;
    struct worst first_token_worst;
    struct worst per_token_worst;
    uint64_t failed;
    uint64_t first_began;
    uint64_t last_end;

    /* Under --keep. These are of parts that have been reduced, and so not in `phases` or `load_ns`.
     */
    struct phase_totals reduced[PHASE_LIMIT];
    uint64_t reduced_load_ns;
    uint64_t reduced_dry_run_ns;
    VECTOR(bool) is_untimed_by_context; /* its last pass */
};

/* Takes totals as `sums` events hold them. `time` is the trace's. */
struct sums_sink {
    void (*write)(void *state, const char *of, uint16_t model, uint64_t time, struct list numbers);
    void *state;
};

struct overview *overview_begin(struct trace *trace, const struct query *query);
void overview_finish(struct overview *overview, struct result *result);

/* Never NULL. */
struct overview *overview_of_model(struct overview *whole, uint16_t model);

/* Adds the facts on speed alone. */
void overview_speed_facts(struct overview *overview, struct result *result);

/* Adds tables.models. */
void overview_models_table(struct overview *whole, struct result *result);

/* overview_sums.c */
void overview_write_sums(const struct overview *whole, const struct sums_sink *sink);
void overview_on_sums(void *state, const struct track *track, const struct event *event);

/* As for a model of images. Its passes count as prefill, but people are not told so. */
bool overview_has_no_tokens(const struct overview *overview);
const char *overview_phase_name(const struct overview *overview, enum phase phase);

/* With the parts that have been reduced. */
struct phase_totals overview_in_all(const struct overview *overview, enum phase phase);

/* By the clock, with the parts that have been reduced. A phase without batches has its graphs'. */
uint64_t overview_phase_ns(const struct overview *overview, enum phase phase);

/* Of the batches whose nodes were timed. */
static inline uint64_t phase_timed_ns(const struct phase_totals *totals)
{
    return totals->batch_ns - totals->off_cpu_ns - totals->untimed_ns;
}

static inline uint64_t phase_timed_tokens(const struct phase_totals *totals)
{
    return totals->tokens - totals->untimed_tokens;
}

/* The time that a phase's operations are a share of. */
static inline uint64_t phase_ns(const struct phase_totals *totals)
{
    return MAX(totals->batch_ns ? phase_timed_ns(totals) : totals->graph_ns, totals->node_ns);
}

#endif
