/* What the user asked to see of a trace. */
#ifndef TOOL_MODEL_QUERY_H
#define TOOL_MODEL_QUERY_H

#include "tool/model/trace.h"

struct query {
    struct selection selection;
    const struct model *only_model; /* NULL for all; a view that is made for each model in turn */
    unsigned phases;                /* a bit for each; 0 for all but the warm-up */
    struct range tokens;
    struct range positions;
    struct range layers;
    step_set steps_left_out;
    double speedup; /* 0 for the usual */
    bool verbose;
    size_t top; /* rows of a table that people see; 0 for the view's own choice */
};

/* By --model, --request and --process. */
static inline bool query_selects(const struct query *query, struct place place)
{
    return !place.is_left_out && (!query->only_model || place.model == query->only_model->id);
}

static inline bool query_covers(const struct query *query, struct place place)
{
    bool in_phase = query->phases ? query->phases >> place.phase & 1 : place.phase != PHASE_WARMUP;
    return in_phase && range_holds(query->tokens, place.token) && query_selects(query, place);
}

/* Whether any of its passes is in the phases and tokens, as far as its first and last show. */
static inline bool query_covers_request(const struct query *query, const struct request *request)
{
    return query_selects(query, request->place) &&
           (!query->phases || query->phases & request->phases) &&
           (!query->tokens.is_set || (request->first_work <= query->tokens.last &&
                                      request->place.token >= query->tokens.first));
}

static inline bool query_filters(const struct query *query)
{
    return query->phases || query->tokens.is_set || query->positions.is_set ||
           query->layers.is_set || selection_is_set(&query->selection);
}

static inline size_t query_rows(const struct query *query, size_t usual)
{
    return query->top ? query->top : usual;
}

#endif
