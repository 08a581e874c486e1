/* The exact figures of `record --heap`. Every report has their facts. */
#ifndef TOOL_ANALYSIS_HEAP_TOTALS_H
#define TOOL_ANALYSIS_HEAP_TOTALS_H

#include "tool/analysis/activity.h"
#include "tool/analysis/analysis.h"

struct heap {
    const struct query *query;
    bool was_recorded;
    struct heap_event all;
    struct heap_event phases[ACTIVITY_LIMIT];
    VECTOR(struct heap_event) by_span; /* by the name of the innermost; 0 for none */
};

struct heap *heap_begin(const struct analysis *analysis);
void heap_finish(const struct analysis *analysis);

/* Whether allocations less frees is what was left at the end. */
static inline bool heap_balances(const struct analysis *analysis)
{
    return trace_is_whole(analysis->trace) && !query_filters(analysis->query);
}

#endif
