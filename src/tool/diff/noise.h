/* The relative error that rounding may add in a healthy run. */
#ifndef TOOL_DIFF_NOISE_H
#define TOOL_DIFF_NOISE_H

#include "tool/diff/stretch.h"

static const double PLAIN_OP_NOISE = 0.002; /* a GELU may go through a table of f16 */

/* What a quantized cache adds to attention. */
double noise_of_cache(const struct run *run);

/* What a tensor's op may add by itself, with those before it that are not compared. */
double own_noise(const struct run *a, const struct run *b, const struct approach *approach,
                 double cache_noise);

/* The part of RoPE's own noise that may be larger at `position` than at the start. */
double noise_of_angles(const struct approach *approach, uint32_t position);

/* How far the errors of Q and K move the scores of the attention that leads to `tensor`. Softmax
 * makes a relative error of that. It is 0 unless both were compared after RoPE. */
double error_of_scores(const struct run *a, const struct run *b, const struct errors *errors,
                       const struct shared_tensor *tensor);

/* What the types of two runs' weights and caches allow in their logits. */
double noise_of_logits(const struct run *a, const struct run *b);

#endif
