/* The part of a trace that is wanted, by time and by token. A zeroed one holds all. */
#ifndef TOOL_TIMELINE_WINDOW_H
#define TOOL_TIMELINE_WINDOW_H

#include "tool/model/query.h"

struct window {
    struct range time;
    struct range tokens;
    const struct model *only_model; /* or NULL */
};

static inline bool window_touches(struct window window, struct place place, uint64_t start,
                                  uint64_t duration)
{
    return !place.is_left_out && (!window.only_model || place.model == window.only_model->id) &&
           range_holds(window.tokens, place.token) &&
           (!window.time.is_set || (start <= (uint64_t)window.time.last &&
                                    start + duration >= (uint64_t)window.time.first));
}

static inline bool window_touches_request(struct window window, const struct request *request)
{
    return query_covers_request(&(struct query){.tokens = window.tokens}, request) &&
           window_touches((struct window){window.time}, request->place, request->start,
                          request->end - request->start);
}

/* How much of that lies inside. */
static inline uint64_t window_share(struct window window, struct place place, uint64_t start,
                                    uint64_t duration)
{
    if (!window_touches(window, place, start, duration))
        return 0;
    return window.time.is_set ? MIN(start + duration, (uint64_t)window.time.last) -
                                    MAX(start, (uint64_t)window.time.first)
                              : duration;
}

#endif
