/* What the user asked to see of a trace. */
#ifndef TOOL_MODEL_QUERY_H
#define TOOL_MODEL_QUERY_H

#include "tool/model/trace.h"

/* Both ends are included. */
struct range {
    bool is_set;
    int64_t first;
    int64_t last;
};

struct query {
    unsigned phases; /* a bit for each; 0 for all but the warm-up */
    struct range tokens;
    struct range layers;
    step_set steps_left_out;
    double speedup; /* 0 for the usual */
    bool verbose;
    size_t top; /* rows of a table that people see; 0 for the view's own choice */
};

static inline bool range_holds(struct range range, int64_t value)
{
    return !range.is_set || (value >= range.first && value <= range.last);
}

static inline bool query_covers(const struct query *query, struct place place)
{
    bool in_phase = query->phases ? query->phases >> place.phase & 1 : place.phase != PHASE_WARMUP;
    return in_phase && range_holds(query->tokens, place.token);
}

static inline bool query_filters(const struct query *query)
{
    return query->phases || query->tokens.is_set || query->layers.is_set;
}

static inline size_t query_rows(const struct query *query, size_t usual)
{
    return query->top ? query->top : usual;
}

#endif
