/* What a thread was busy with, for the views that cover a whole run: a phase, or loading. */
#ifndef TOOL_ANALYSIS_ACTIVITY_H
#define TOOL_ANALYSIS_ACTIVITY_H

#include "tool/model/query.h"

/* In the order in which they are listed. */
enum activity {
    ACTIVITY_LOAD,
    ACTIVITY_WARMUP,
    ACTIVITY_PREFILL,
    ACTIVITY_DECODE,
    ACTIVITY_OTHER,
    ACTIVITY_LIMIT
};

static inline enum activity activity_in(enum phase phase)
{
    return phase == PHASE_OTHER ? ACTIVITY_OTHER : (enum activity)phase;
}

static inline enum activity activity_of(const struct track *track)
{
    enum phase phase = track_place(track).phase;
    return phase == PHASE_OTHER && track_is_in_stage(track, STAGE_LOAD) ? ACTIVITY_LOAD
                                                                        : activity_in(phase);
}

static inline const char *activity_name(enum activity activity)
{
    return activity == ACTIVITY_LOAD    ? "load"
           : activity == ACTIVITY_OTHER ? phase_name(PHASE_OTHER)
                                        : phase_name((enum phase)activity);
}

/* Bytes and allocations must add up, so without a filter the warm-up counts too. */
static inline bool query_covers_whole(const struct query *query, struct place place)
{
    return query_filters(query) ? query_covers(query, place) : query_selects(query, place);
}

#endif
