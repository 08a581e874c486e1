/* Follows a token from the logits that a program reads to the choice that it accepts. */
#ifndef TARGET_PROBES_LLAMA_SAMPLING_H
#define TARGET_PROBES_LLAMA_SAMPLING_H

#include "target/probes/llama/llama.h"

/* The logits that this thread read last are of this sequence and position. */
void sampling_serves(const struct llama_context *context, int32_t sequence, int32_t position);

/* A backend chose a token for it, which waits to be accepted. */
void sampling_backend_chose(int32_t token);

/* Records the token that this thread's samplers chose, if the program never told them that it
 * accepts it. */
void sampling_settle(void);

#endif
