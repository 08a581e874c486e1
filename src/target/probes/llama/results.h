/* The reading of a batch's results. */
#ifndef TARGET_PROBES_LLAMA_RESULTS_H
#define TARGET_PROBES_LLAMA_RESULTS_H

#include "target/probes/llama/llama.h"

/* For a call that is about to sample from this output. Waits for the batch, as the call would. */
void results_prepare(struct llama_context *context, int32_t index);

#endif
