/* Chooses the next token. */
#ifndef ENGINE_SAMPLER_H
#define ENGINE_SAMPLER_H

#include "forward.h"

struct sampler {
    double temperature; /* 0 takes the likeliest */
    size_t top_k;       /* 0 for all */
    bool ignores_eos;
    uint64_t random; /* the seed, at first */
};

int32_t sample(struct sampler *sampler, const struct sequence *sequence);

#endif
