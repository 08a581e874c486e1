/* A row of logits in a kilobyte, from which the KL divergence from another row can be estimated.
 *
 * A token's weight is exp(its logit - the largest). It is kept if that exceeds its draw, a fixed
 * pseudo-random number between 0 and 1, times the row's threshold. So likely tokens are always kept
 * and the others by chance, and two runs with like logits keep the same ones. docs/format.md fixes
 * the draws, since traces are compared by them. */
#ifndef CORE_TENSOR_LOGIT_SAMPLE_H
#define CORE_TENSOR_LOGIT_SAMPLE_H

#include <sonde/tensor.h>

#include "core/common.h"

enum {
    LOGIT_SAMPLE_SIZE = 256,
    LOGIT_STEPS = 1024, /* of a stored logit, in 1 */
    TOKENS_QUOTED = 8   /* the text of so many tokens is shown with a row, up to its own */
};

struct logit_sample {
    int32_t best;
    double total; /* of all weights; NaN if the row has no distribution, and then none are kept */
    float threshold;
    size_t count;
    int32_t tokens[LOGIT_SAMPLE_SIZE]; /* rising */
    int16_t logits[LOGIT_SAMPLE_SIZE]; /* less the largest, in steps */
};

/* `row` has rank 1, and any type and stride. */
void sample_logits(const sonde_tensor *row, uint32_t position, struct logit_sample *sample);

/* It is another at each position, so that errors cancel in a mean. */
float draw_of_token(uint32_t token, uint32_t position);

#endif
