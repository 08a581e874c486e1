/* Tells a draft model's context from its target's. */
#ifndef TARGET_PROBES_LLAMA_DRAFTS_H
#define TARGET_PROBES_LLAMA_DRAFTS_H

#include "target/probes/llama/context.h"

/* Before each batch after the warm-up. Returns the context whose requests it is for: its own, or
 * for a draft its target's, which is NULL if that is not known. */
struct context *draft_target(struct context *state, const struct llama_context *context);

#endif
