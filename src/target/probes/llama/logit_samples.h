/* If recorder_wants_logits(): has the recorder sample the logits that llama.cpp computed. */
#ifndef TARGET_PROBES_LLAMA_LOGIT_SAMPLES_H
#define TARGET_PROBES_LLAMA_LOGIT_SAMPLES_H

#include "target/probes/llama/context.h"

/* Once the last batch's results are there: every row that its prompts have, if that has not been
 * done. A perplexity run asks for the first, and reads the others behind it. */
void sample_prompt_logits(struct llama_context *context, struct context *state);

/* One row of a decode pass. Only the program knows which rows of a draft count. */
void sample_decoded_logits(struct context *state, const struct entry *entry, const float *logits);

#endif
