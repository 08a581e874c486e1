/* A trace's events in their public form, with names resolved and spans paired. */
#ifndef TOOL_EXPORT_EVENTS_H
#define TOOL_EXPORT_EVENTS_H

#include <sonde/event.h>

#include "tool/trace/trace.h"

/* Reads the trace. A span that never ended comes as an event of type "unfinished". */
void export_events(struct trace *trace, void (*visit)(const sonde_event *event, void *context),
                   void *context);

#endif
