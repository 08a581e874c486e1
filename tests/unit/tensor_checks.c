/* Compares a vector path with the scalar one, and tries a program's floating-point mode. */
#include "tensor_checks.h"

#include <fenv.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/tensor/top.h"
#include "core/tensor/value.h"

enum {
    /* More than two steps of the widest loop, which takes 64 values. */
    MARGIN = 131,
    LONGEST = 2 * TENSOR_BLOCK + MARGIN,
    SPECIAL_COUNT = 10
};

static const double TOLERANCE = 1e-9;

/* Quiet, signalling and negative NaN; both Infs; both zeros; a denormal; both extremes. */
static const uint32_t SPECIALS[][SPECIAL_COUNT] = {
    [SONDE_F32] = {0x7FC00000, 0x7F800001, 0xFFFFFFFF, 0x7F800000, 0xFF800000, 0, 0x80000000, 1,
                   0x7F7FFFFF, 0xFF7FFFFF},
    [SONDE_F16] = {0x7E00, 0x7C01, 0xFFFF, 0x7C00, 0xFC00, 0, 0x8000, 1, 0x7BFF, 0xFBFF},
    [SONDE_BF16] = {0x7FC0, 0x7F81, 0xFFFF, 0x7F80, 0xFF80, 0, 0x8000, 1, 0x7F7F, 0xFF7F},
};

/* Values whose bits are `fixed`, but for the `random` ones. */
struct pattern {
    uint32_t fixed;
    uint32_t random;
};

/* Noise about zero; neighbours far from zero; a constant; anything at all. */
static const struct pattern PATTERNS[][4] = {
    [SONDE_F32] = {{0x3C000000, 0x83FFFFFF}, {0x49742400, 0xF}, {0x3DCCCCCD, 0}, {0, UINT32_MAX}},
    [SONDE_F16] = {{0x3000, 0x8FFF}, {0x63D0, 0x1}, {0x2E66, 0}, {0, 0xFFFF}},
    [SONDE_BF16] = {{0x3C00, 0x83FF}, {0x497E, 0x1}, {0x3DCD, 0}, {0, 0xFFFF}},
};

struct sample {
    const struct tensor_path *path;
    uint32_t type;
    size_t count;
    char *values;
};

static void put(struct sample sample, size_t index, uint32_t bits)
{
    memcpy(sample.values + index * value_size(sample.type), &bits, value_size(sample.type));
}

/* At an odd address, and at the end of its allocation, where a sanitizer sees any overrun. */
static struct sample sample_new(const struct tensor_path *path, uint32_t type, size_t count,
                                struct pattern pattern)
{
    char *memory = malloc(1 + count * value_size(type));
    if (!memory)
        abort();
    struct sample sample = {path, type, count, memory + 1};
    uint64_t state = count;
    for (size_t i = 0; i < count; i++) {
        state = state * 6364136223846793005 + 1442695040888963407;
        put(sample, i, pattern.fixed | ((uint32_t)(state >> 32) & pattern.random));
    }
    return sample;
}

static bool is_near(double actual, double expected, double margin)
{
    return isnan(expected) ? isnan(actual) : fabs(actual - expected) <= margin;
}

static void print_stats(const char *label, sonde_tensor_stats stats)
{
    fprintf(stderr, "%s: min %a, max %a, mean %a, std %a, l2 %a, ", label, stats.min, stats.max,
            stats.mean, stats.std, stats.l2);
    fprintf(stderr, "counts %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 "\n",
            stats.count, stats.nan_count, stats.inf_count, stats.neg_inf_count, stats.zero_count);
}

bool stats_agree(sonde_tensor_stats actual, sonde_tensor_stats expected)
{
    /* Where large values cancel, what is left of the small ones depends on the order of adding. */
    double mean_margin = TOLERANCE * fabs(expected.mean) + DBL_EPSILON * expected.l2;
    if (actual.count == expected.count && actual.nan_count == expected.nan_count &&
        actual.inf_count == expected.inf_count && actual.neg_inf_count == expected.neg_inf_count &&
        actual.zero_count == expected.zero_count && is_near(actual.min, expected.min, 0) &&
        is_near(actual.max, expected.max, 0) && is_near(actual.mean, expected.mean, mean_margin) &&
        is_near(actual.std, expected.std, TOLERANCE * expected.std) &&
        is_near(actual.l2, expected.l2, TOLERANCE * expected.l2))
        return true;
    print_stats("actual", actual);
    print_stats("expected", expected);
    return false;
}

static sonde_tensor_stats stats_by(const struct tensor_path *path, struct sample sample)
{
    struct accumulator total = {0};
    path->add(&total, sample.type, sample.values, sample.count);
    return accumulator_finish(&total);
}

static bool sample_agrees(struct sample sample)
{
    const struct tensor_path *scalar = &tensor_scalar_path;
    sonde_tensor_stats expected = stats_by(scalar, sample);
    bool agrees = stats_agree(stats_by(sample.path, sample), expected);
    float max = (float)expected.max;
    const float thresholds[] = {-INFINITY, 0, nextafterf(max, -INFINITY), max, INFINITY};
    for (size_t i = 0; agrees && i < COUNT_OF(thresholds); i++)
        agrees = sample.path->find_above(sample.type, sample.values, sample.count, thresholds[i]) ==
                 scalar->find_above(sample.type, sample.values, sample.count, thresholds[i]);
    if (!agrees)
        fprintf(stderr, "%s differs on %zu values of type %u\n", sample.path->name, sample.count,
                sample.type);
    return agrees;
}

static bool is_near_boundary(size_t index)
{
    return (index + MARGIN / 2) % TENSOR_BLOCK <= MARGIN;
}

static bool lengths_agree(const struct tensor_path *path, uint32_t type, struct pattern pattern)
{
    bool agrees = true;
    for (size_t count = 0; agrees && count <= LONGEST; count++) {
        if (count > MARGIN && !is_near_boundary(count))
            continue;
        struct sample sample = sample_new(path, type, count, pattern);
        agrees = sample_agrees(sample);
        free(sample.values - 1);
    }
    return agrees;
}

/* The special value alone at each index that is a multiple of `step`, then in a growing run. */
static bool special_agrees(const struct tensor_path *path, uint32_t type, struct pattern pattern,
                           uint32_t special, size_t count, size_t step)
{
    bool agrees = true;
    struct sample run = sample_new(path, type, count, pattern);
    for (size_t index = 0; agrees && index < count; index++) {
        put(run, index, special);
        if (index % step != 0)
            continue;
        struct sample alone = sample_new(path, type, count, pattern);
        put(alone, index, special);
        agrees = sample_agrees(alone) && sample_agrees(run);
        free(alone.values - 1);
    }
    free(run.values - 1);
    return agrees;
}

/* Each among zeros, so that min or max is the value itself. */
static bool bit_patterns_agree(const struct tensor_path *path, uint32_t type)
{
    bool agrees = true;
    struct sample sample = sample_new(path, type, 32, (struct pattern){0, 0});
    for (uint32_t bits = 0; agrees && bits <= UINT16_MAX; bits++) {
        put(sample, bits % sample.count, bits);
        agrees = sample_agrees(sample);
        put(sample, bits % sample.count, 0);
    }
    free(sample.values - 1);
    return agrees;
}

static bool pattern_agrees(const struct tensor_path *path, uint32_t type, struct pattern pattern)
{
    for (size_t i = 0; i < SPECIAL_COUNT; i++)
        if (!special_agrees(path, type, pattern, SPECIALS[type][i], MARGIN, 1) ||
            !special_agrees(path, type, pattern, SPECIALS[type][i], LONGEST, TENSOR_BLOCK - 1))
            return false;
    return lengths_agree(path, type, pattern);
}

bool path_agrees_with_scalar(const struct tensor_path *path)
{
    for (uint32_t type = 0; type < COUNT_OF(PATTERNS); type++)
        for (size_t i = 0; i < COUNT_OF(PATTERNS[type]); i++)
            if (!pattern_agrees(path, type, PATTERNS[type][i]))
                return false;
    return bit_patterns_agree(path, SONDE_F16) && bit_patterns_agree(path, SONDE_BF16);
}

/* <fenv.h> has no call for this. */
static void flush_denormals(void)
{
    fenv_t mode;
    fegetenv(&mode);
#ifdef __x86_64__
    mode.__mxcsr |= 0x8040;
#else
    mode.__fpcr |= 1U << 24;
#endif
    fesetenv(&mode);
}

struct outcome {
    sonde_tensor_stats stats;
    struct ranked top[3];
};

static void measure_every_way(const float *values, int64_t count, struct outcome *outcome)
{
    sonde_tensor row = {values, SONDE_F32, 1, {count}};
    struct accumulator total = {0};
    accumulator_add(&total, SONDE_F32, values, (size_t)count - 1);
    accumulator_add_tensor(&total, &row);
    outcome->stats = accumulator_finish(&total);
    tensor_top(&row, outcome->top, COUNT_OF(outcome->top));
}

bool float_mode_is_ignored_and_kept(void)
{
    float values[MARGIN] = {INFINITY, -INFINITY, __builtin_nansf("")};
    for (uint32_t i = 3; i < MARGIN; i++)
        values[i] = float_of_bits(i * i);
    struct outcome expected;
    struct outcome actual;
    measure_every_way(values, MARGIN, &expected);

    feclearexcept(FE_ALL_EXCEPT);
    fesetround(FE_UPWARD);
    flush_denormals();
    feenableexcept(FE_ALL_EXCEPT); /* most arm64 CPUs have no traps, and refuse */
    int traps = fegetexcept();
    measure_every_way(values, MARGIN, &actual);
    bool is_kept = !fetestexcept(FE_ALL_EXCEPT) && fegetexcept() == traps;
    fedisableexcept(FE_ALL_EXCEPT);
    volatile float one = 1;
    volatile float denormal = FLT_TRUE_MIN;
    /* Stored, or the compiler may compute them after the mode is reset. */
    volatile float flushed = denormal * one;
    volatile float rounded = one + FLT_MIN;
    fesetenv(FE_DFL_ENV);
    is_kept = is_kept && flushed == 0 && rounded > 1;

    if (!is_kept)
        fputs("the floating-point mode or its flags changed\n", stderr);
    return is_kept && stats_agree(actual.stats, expected.stats) &&
           actual.stats.mean == expected.stats.mean && actual.top[1].index == MARGIN - 1;
}
