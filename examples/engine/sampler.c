/* Top-k, temperature and a draw, as Sonde's SAMPLE step. */
#include "sampler.h"

#include <math.h>
#include <stdlib.h>

#include "ops.h"

/* Cold enough to leave one candidate, and warm enough that no logit overflows. */
static const float LEAST_TEMPERATURE = 1e-20F;

struct candidates {
    int32_t *tokens;
    float *scores; /* logits, and later probabilities */
    size_t count;
};

/* In [0, 1), from Knuth's linear congruential generator. */
static double next_random(uint64_t *state)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    uint64_t mixed = (*state ^ *state >> 32) * 6364136223846793005U; /* parts nearby seeds */
    return (double)(mixed >> 11) * 0x1p-53;
}

/* Keeps the `limit` largest, in order; with a limit of 0, all as they come. */
static void offer(struct candidates *kept, size_t limit, int32_t token, float logit)
{
    size_t at = kept->count;
    for (; limit > 0 && at > 0 && logit > kept->scores[at - 1]; at--) {
        kept->tokens[at] = kept->tokens[at - 1];
        kept->scores[at] = kept->scores[at - 1];
    }
    kept->tokens[at] = token;
    kept->scores[at] = logit;
    kept->count += limit == 0 || kept->count < limit;
}

static void apply_temperature(struct candidates *candidates, double temperature)
{
    for (size_t i = 0; i < candidates->count; i++)
        candidates->scores[i] /= fmaxf((float)temperature, LEAST_TEMPERATURE);
    softmax(candidates->scores, candidates->count);
}

/* The first, if rounding or a NaN leaves the draw unspent. */
static int32_t draw(const struct candidates *candidates, double random)
{
    for (size_t i = 0; i < candidates->count; i++) {
        random -= candidates->scores[i];
        if (random < 0)
            return candidates->tokens[i];
    }
    return candidates->tokens[0];
}

int32_t sample(struct sampler *sampler, const struct sequence *sequence)
{
    const struct vocabulary *vocabulary = &sequence->model->vocabulary;
    sonde_step_begin(sequence->request, SONDE_STEP_SAMPLE, SONDE_NO_LAYER, NULL);
    struct candidates candidates = {
        .tokens = allocate(vocabulary->count, sizeof(int32_t)),
        .scores = allocate(vocabulary->count, sizeof(float)),
    };
    size_t limit = sampler->temperature > 0 ? sampler->top_k : 1;
    for (size_t i = 0; i < vocabulary->count; i++) {
        if (!(sampler->ignores_eos && vocabulary->tokens[i].ends_text))
            offer(&candidates, limit, (int32_t)i, sequence->logits[i]);
    }
    apply_temperature(&candidates, sampler->temperature);
    int32_t token = draw(&candidates, next_random(&sampler->random));

    sonde_sampling sampling = {
        .size = sizeof sampling,
        .temperature = sampler->temperature,
        .top_k = (int64_t)sampler->top_k,
        .probabilities = candidates.scores,
        .tokens = candidates.tokens,
        .count = candidates.count,
    };
    sonde_sampled(sequence->request, token, &sampling);
    free(candidates.tokens);
    free(candidates.scores);
    sonde_step_end(sequence->request, NULL);
    return token;
}
