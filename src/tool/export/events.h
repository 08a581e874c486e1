/* A trace's events in the form of sonde/event.h. */
#ifndef TOOL_EXPORT_EVENTS_H
#define TOOL_EXPORT_EVENTS_H

#include <sonde/event.h>

#include "tool/timeline/window.h"

struct event_visitor {
    void (*visit)(const sonde_event *event, void *context);
    void *context;
    struct window window; /* which leaves definitions and the recording's own events alone */
    bool skips_spans;
};

void events_observe(struct trace *trace, struct event_visitor visitor);

#endif
