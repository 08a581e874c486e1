/* The experiments of `sonde record --causal`, in pairs. */
#ifndef TOOL_ANALYSIS_CAUSAL_EXPERIMENTS_H
#define TOOL_ANALYSIS_CAUSAL_EXPERIMENTS_H

#include "tool/model/trace.h"

struct experiment {
    uint64_t process;
    uint32_t span; /* a name */
    struct text progress;
    struct experiment_event event;
};

typedef VECTOR(struct experiment) experiments;

/* Fills the list as the trace is read. */
void experiments_observe(struct trace *trace, experiments *list);

/* The time that its points would have taken. */
static inline uint64_t virtual_ns(const struct experiment_event *event)
{
    return event->duration_ns > event->delay_ns ? event->duration_ns - event->delay_ns : 1;
}

#endif
