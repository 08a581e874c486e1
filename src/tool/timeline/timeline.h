/* A trace as viewers draw it: lanes, and on each lane slices that nest.
 *
 * A lane's slices come in order, each between its parent's begin and end. What may overlap, such as
 * the kernels of a queue, is spread over sibling lanes. Marks come in no order. */
#ifndef TOOL_TIMELINE_TIMELINE_H
#define TOOL_TIMELINE_TIMELINE_H

#include "tool/timeline/slice.h"

/* What touches the window comes whole, with the spans around it. */
struct timeline *timeline_begin(struct trace *trace, struct window window,
                                struct timeline_sink sink);

/* After the trace has been read. */
void timeline_finish(struct timeline *timeline);

/* Both, with the reading between. */
void timeline_read(struct trace *trace, struct window window, struct timeline_sink sink);

#endif
