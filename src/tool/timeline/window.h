/* The part of a trace that is wanted, by time and by token. A zeroed one holds all. */
#ifndef TOOL_TIMELINE_WINDOW_H
#define TOOL_TIMELINE_WINDOW_H

#include "tool/model/query.h"

struct window {
    struct range time;
    struct range tokens;
};

static inline bool window_touches(struct window window, struct place place, uint64_t start,
                                  uint64_t duration)
{
    return range_holds(window.tokens, place.token) &&
           (!window.time.is_set || (start <= (uint64_t)window.time.last &&
                                    start + duration >= (uint64_t)window.time.first));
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
