/* Begins and ends a timeline. */
#include "tool/timeline/timeline.h"

#include "tool/timeline/lanes.h"

struct timeline *timeline_begin(struct trace *trace, struct window window,
                                struct timeline_sink sink)
{
    struct timeline *timeline = NEW(struct timeline);
    timeline->trace = trace;
    timeline->window = window;
    timeline->sink = sink;
    follow_threads(timeline);
    follow_inference(timeline);
    return timeline;
}

void timeline_finish(struct timeline *timeline)
{
    finish_inference(timeline);
}

void timeline_read(struct trace *trace, struct window window, struct timeline_sink sink)
{
    struct timeline *timeline = timeline_begin(trace, window, sink);
    trace_read(trace);
    timeline_finish(timeline);
}
