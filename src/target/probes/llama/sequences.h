/* What the program does with a sequence between batches. */
#ifndef TARGET_PROBES_LLAMA_SEQUENCES_H
#define TARGET_PROBES_LLAMA_SEQUENCES_H

#include "target/probes/llama/context.h"

/* For each part of a batch that succeeded. */
void sequence_computed(struct context *context, const struct entry *last, enum phase phase);

/* `copy` has the prompt that `source` reads in the context's batch of that number. */
void sequence_shares(struct context *context, int32_t source, int32_t copy, uint64_t batch);

/* Whose the next token from a sequence's logits is. Sequences that share a prompt take turns, from
 * the lowest. */
int32_t sequence_served(struct context *context, int32_t source);

/* After it has had that token. */
void sequence_sampled(struct context *context, int32_t sequence);

#endif
