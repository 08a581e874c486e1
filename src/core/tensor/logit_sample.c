/* Weighs a row of logits a block at a time, and raises the threshold whenever too many pass it. */
#include "core/tensor/logit_sample.h"

#include "core/tensor/float_mode.h"
#include "core/tensor/path.h"
#include "core/tensor/sketch.h"
#include "core/tensor/top.h"

enum {
    LANES = 8,
    BLOCK = 256,
    DRAW_BITS = 20,
    /* A threshold is a float whose other bits are 0: there are four for each power of two. */
    THRESHOLD_STEP = 1 << 21,
    THRESHOLDS = INT32_MAX / THRESHOLD_STEP + 1,
    MOST_PASSING = 2 * LOGIT_SAMPLE_SIZE
};

_Static_assert(BLOCK / LANES == 32, "a bit of a word for each vector of a block");

/* With the least draw, a kept logit is then within 32 of the largest, and its steps fit 16 bits. */
static const float LEAST_THRESHOLD = 0x1p-25F;
/* A logit that is further below the largest weighs nothing. */
static const float LEAST_LOGIT = -60;

typedef float floats __attribute__((vector_size(LANES * 4)));
typedef int32_t integers __attribute__((vector_size(LANES * 4)));
typedef uint32_t words __attribute__((vector_size(LANES * 4)));

/* For one token, or a vector of them. */
#define DRAW_NUMBER(token, position)                                      \
    ({                                                                    \
        __auto_type bits_ = (token)*0x9E3779B1U + (position)*0x27D4EB2FU; \
        bits_ = (bits_ ^ bits_ >> 15) * 0x85EBCA77U;                      \
        bits_ = (bits_ ^ bits_ >> 13) * 0xC2B2AE3DU;                      \
        bits_ >> (32 - DRAW_BITS);                                        \
    })

float draw_of_token(uint32_t token, uint32_t position)
{
    return ((float)DRAW_NUMBER(token, position) + 0.5F) / (1 << DRAW_BITS);
}

struct block {
    uint32_t first; /* token */
    uint32_t position;
    float largest; /* of the row */
    float threshold;
    uint32_t passing_vectors; /* a bit for each that has a score above the threshold */
    float logits[BLOCK];
    float scores[BLOCK]; /* each weight over its draw */
};

/* Returns the sum of the weights. exp() is part of libm, so here it is a power of two times a
 * series, which is right to 4e-6. */
INLINED double weigh_inlined(struct block *block)
{
    static const float LOG_OF_2 = 0.69314718F;
    static const float ROUNDER = 0x1.8p23F; /* a sum with it has a whole number in its low bits */
    words tokens = (words){0, 1, 2, 3, 4, 5, 6, 7} + block->first;
    floats sums = {0};
    words passing = {0};
    const float largest = block->largest;
    const float threshold = block->threshold;
    const uint32_t position = block->position;
    floats rests[BLOCK / LANES];
    floats weights[BLOCK / LANES];
    /* In three loops, since a CPU overlaps only a few rounds of a long one. */
    for (size_t i = 0; i < BLOCK / LANES; i++) {
        floats x;
        memcpy(&x, block->logits + i * LANES, sizeof x);
        x -= largest;
        integers is_low = x < LEAST_LOGIT;
        x = (floats)((integers)x & ~is_low);
        floats power = x * (1 / LOG_OF_2) + ROUNDER;
        rests[i] = x - (power - ROUNDER) * LOG_OF_2;
        weights[i] = (floats)((((words)power + 127) << 23) & (words)~is_low);
    }
    for (size_t i = 0; i < BLOCK / LANES; i++) {
        floats x = rests[i];
        weights[i] *=
            1 + x * (1 + x * (0.5F + x * (1.0F / 6 + x * (1.0F / 24 + x * (1.0F / 120)))));
    }
    for (size_t i = 0; i < BLOCK / LANES; i++, tokens += LANES) {
        floats draws =
            __builtin_convertvector((integers)DRAW_NUMBER(tokens, position), floats) + 0.5F;
        floats scores = weights[i] * (1 << DRAW_BITS) / draws;
        memcpy(block->scores + i * LANES, &scores, sizeof scores);
        sums += weights[i];
        passing = passing >> 1 | ((words)(scores > threshold) & 0x80000000U);
    }
    double sum = 0;
    block->passing_vectors = 0;
    for (size_t lane = 0; lane < LANES; lane++) {
        sum += sums[lane];
        block->passing_vectors |= passing[lane];
    }
    return sum;
}

#ifdef __x86_64__
__attribute__((target("avx2"))) static double weigh_with_avx2(struct block *block)
{
    return weigh_inlined(block);
}
#endif

static double weigh(struct block *block)
{
#ifdef __x86_64__
    if (tensor_fastest_path() != &tensor_scalar_path)
        return weigh_with_avx2(block);
#endif
    return weigh_inlined(block);
}

/* The tokens that have passed the threshold so far. */
struct passing {
    float threshold;
    size_t count;
    struct passed {
        int32_t token;
        float logit;
        float score;
    } items[MOST_PASSING + LANES];
};

/* To the least that few enough pass, which does not depend on the draws of those that do. */
static void raise_threshold(struct passing *passing)
{
    if (passing->count <= LOGIT_SAMPLE_SIZE)
        return;
    uint16_t counts[THRESHOLDS] = {0}; /* by the highest threshold that a score passes */
    uint32_t step = 0;
    for (size_t i = 0; i < passing->count; i++) {
        uint32_t bits;
        memcpy(&bits, &passing->items[i].score, sizeof bits);
        counts[(bits - 1) / THRESHOLD_STEP]++;
        step = MAX(step, (bits - 1) / THRESHOLD_STEP);
    }
    for (size_t above = counts[step]; above <= LOGIT_SAMPLE_SIZE;)
        above += counts[--step];
    memcpy(&passing->threshold, &(uint32_t){(step + 1) * THRESHOLD_STEP}, sizeof(float));
    size_t count = 0;
    for (size_t i = 0; i < passing->count; i++) {
        struct passed item = passing->items[i];
        passing->items[count] = item;
        count += item.score > passing->threshold;
    }
    passing->count = count;
}

/* Whether a token passes is chance, so nothing branches on that. */
static void take_passing(struct passing *passing, const struct block *block)
{
    for (uint32_t left = block->passing_vectors; left; left &= left - 1) {
        size_t first = (size_t)__builtin_ctz(left) * LANES;
        size_t count = passing->count;
        for (size_t i = first; i < first + LANES; i++) {
            passing->items[count] =
                (struct passed){(int32_t)(block->first + i), block->logits[i], block->scores[i]};
            count += block->scores[i] > passing->threshold;
        }
        passing->count = count;
        if (count > MOST_PASSING)
            raise_threshold(passing);
    }
}

static void fill_block(struct block *block, const sonde_tensor *row)
{
    size_t count = MIN((size_t)row->shape[0] - block->first, (size_t)BLOCK);
    if (row->type == SONDE_F32 && (row->strides[0] == 0 || row->strides[0] == sizeof(float)))
        memcpy(block->logits, (const char *)row->data + block->first * sizeof(float),
               count * sizeof(float));
    else
        row_values(row, block->first, block->logits, count);
    while (count < BLOCK)
        block->logits[count++] = -__builtin_inff();
}

void sample_logits(const sonde_tensor *row, uint32_t position, struct logit_sample *sample)
{
    struct ranked best;
    *sample = (struct logit_sample){.total = __builtin_nan("")};
    if (row->shape[0] > INT32_MAX || tensor_top(row, &best, 1) == 0)
        return;
    struct float_mode theirs = float_mode_enter();
    struct block block = {0, position, best.value};
    struct passing passing = {LEAST_THRESHOLD};
    double total = 0;
    for (; block.first < row->shape[0]; block.first += BLOCK) {
        fill_block(&block, row);
        block.threshold = passing.threshold;
        total += weigh(&block);
        take_passing(&passing, &block);
    }
    raise_threshold(&passing);
    if (!__builtin_isnan(total)) {
        *sample =
            (struct logit_sample){(int32_t)best.index, total, passing.threshold, passing.count};
        for (size_t i = 0; i < passing.count; i++) {
            sample->tokens[i] = passing.items[i].token;
            sample->logits[i] =
                (int16_t)((passing.items[i].logit - best.value) * LOGIT_STEPS - 0.5F);
        }
    }
    float_mode_leave(theirs, sample);
}
