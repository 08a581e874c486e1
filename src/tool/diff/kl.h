/* Estimates the KL divergence of two rows of logits from their samples. */
#ifndef TOOL_DIFF_KL_H
#define TOOL_DIFF_KL_H

#include "core/tensor/logit_sample.h"

/* Of B from A, in nats. It is never negative, and 0 for equal samples. Neither may be empty. */
double kl_between(const struct logit_sample *a, const struct logit_sample *b, uint32_t position);

#endif
