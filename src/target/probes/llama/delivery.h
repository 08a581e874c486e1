/* Finds the tokens of an accepted draft that llama-server never sends, as after a stop word. */
#ifndef TARGET_PROBES_LLAMA_DELIVERY_H
#define TARGET_PROBES_LLAMA_DELIVERY_H

#include "target/probes/llama/context.h"

/* `position` is that of the token's logits. */
void delivery_sampled(const struct llama_context *context, int32_t sequence, int32_t position,
                      int32_t token);

/* Before the server's request in this sequence ends. */
void delivery_ends(const struct llama_context *context, int32_t sequence);

#endif
