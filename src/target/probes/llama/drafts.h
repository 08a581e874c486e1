/* What speculative decoding means for contexts and batches. */
#ifndef TARGET_PROBES_LLAMA_DRAFTS_H
#define TARGET_PROBES_LLAMA_DRAFTS_H

#include "target/probes/llama/context.h"

/* Before each batch after the warm-up. Returns the context whose requests it is for: its own, or
 * for a draft its target's, which is NULL if that is not known. */
struct context *draft_target(struct context *state, const struct llama_context *context);

/* Whether these entries of one sequence are the last token of its prompt, and a draft. */
bool draft_follows_prompt(struct context *context, const struct entry *entries, size_t count);

/* The SONDE_PASS_ of a draft model's part. `owner` may be NULL. */
uint32_t draft_pass_kind(struct context *owner, int32_t sequence);

#endif
