/* When the devices were busy. Work that overlaps counts once. */
#ifndef TOOL_ANALYSIS_DEVICES_BUSY_H
#define TOOL_ANALYSIS_DEVICES_BUSY_H

#include "tool/analysis/devices/host.h"
#include "tool/analysis/devices/roster.h"
#include "tool/base/reorder.h"

struct coverage {
    uint64_t first; /* the time that is asked about; `last` is 0 while there is none */
    uint64_t last;
    uint64_t busy_ns;
};

/* The host's tasks, and then the time after its last call, or in which other tokens' work ran. */
enum {
    IDLE_UNTOLD = HOST_TASKS,
    IDLE_CAUSES
};

extern const char *const idle_cause_names[IDLE_CAUSES];

struct idle_parts {
    uint64_t ns[IDLE_CAUSES];
};

/* From the start of its first batch to its sampling, or to the end of its work if that is later. */
struct busy_token {
    struct coverage time;
    uint64_t before_ns; /* idle, since the token before of the same request */
    struct idle_parts idle;
    enum phase phase;
    uint64_t kernels;
    uint64_t kernel_ns;
    uint64_t copy_ns;
    uint64_t wait_ns;
    uint64_t delay_ns; /* the sum over `delays` kernels */
    uint64_t delays;
};

struct busy {
    struct roster *roster;
    const struct query *query;
    struct reorder stretches;
    struct coverage all;
    VECTOR(struct coverage) by_agent;
    VECTOR(struct busy_token) by_token;
    struct distribution gaps;    /* before each piece of work, in which no device had any */
    struct distribution kernels; /* those that were timed */
    struct distribution delays;
    uint64_t untimed_kernels;
    VECTOR(struct busy_thread) threads;
    uint64_t swept_until;
    uint64_t last_turn; /* the end of the last that was swept */
    bool has_late_work; /* which was read after the host's turns around it had been swept */
};

struct busy *busy_begin(struct roster *roster, const struct query *query);
void busy_finish(struct busy *busy);

static inline uint64_t coverage_ns(const struct coverage *coverage)
{
    return MAX(coverage->last - coverage->first, coverage->busy_ns);
}

static inline uint64_t busy_token_ns(const struct busy_token *token)
{
    return coverage_ns(&token->time) + token->before_ns;
}

/* Whether the tokens' idle time is known, and also what the host did in it. */
bool busy_knows_idle(const struct busy *busy);
bool busy_knows_causes(const struct busy *busy);

/* They add up to the idle time in it and before it. */
struct idle_parts busy_token_idle(const struct busy_token *token);

/* Counts of kernels must add up, so without a filter the warm-up's are among them. */
bool query_covers_execution(const struct query *query, const struct trace *trace,
                            const struct execution *execution);

/* From its enqueue to its start, or UNKNOWN. */
static inline int64_t launch_delay(const struct execution *execution)
{
    return execution->is_enqueued && execution->start >= 0
               ? execution->start - (int64_t)MIN(execution->launch.time, (uint64_t)execution->start)
               : UNKNOWN;
}

#endif
