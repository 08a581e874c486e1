/* An event's fields as every output shows them. */
#ifndef TOOL_MODEL_SHOWN_FIELDS_H
#define TOOL_MODEL_SHOWN_FIELDS_H

#include "core/format/public_event.h"
#include "tool/model/trace.h"

/* A process numbers its requests and models by itself. These fields have the trace's number for a
 * request, and `model_name` beside a model's id. */
void add_shown_fields(struct public_event *out, const struct trace *trace,
                      const struct track *track, const struct event *event);

#endif
