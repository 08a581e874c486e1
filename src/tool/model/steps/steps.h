/* A trace told as passes of the model, each with its steps.
 *
 * An engine marks its steps. llama.cpp does not, and its steps are worked out from its nodes. What
 * comes of a pass may be recorded long after it, so a pass is told only when every request in it
 * has moved on. Passes therefore come about in order, not strictly. */
#ifndef TOOL_MODEL_STEPS_STEPS_H
#define TOOL_MODEL_STEPS_STEPS_H

#include "tool/model/steps/list.h"

struct step_builder;

/* Adds its observers to the trace. A pass lasts for the call. */
struct step_builder *steps_begin(struct trace *trace, step_set left_out,
                                 void (*tell)(void *context, const struct step_list *pass),
                                 void *context);

/* Once the trace is read: tells the passes that are left. */
void steps_end(struct step_builder *builder);

#endif
