/* The vector paths' loops, written once for vectors of any width.
 *
 * The file that includes this defines TARGET, the attribute that enables its instructions, and
 * LANES, the floats in a vector. It then defines the primitives declared below. */
#ifndef CORE_TENSOR_VECTOR_LOOPS_H
#define CORE_TENSOR_VECTOR_LOOPS_H

#include "core/tensor/accumulator.h"
#include "core/tensor/path.h"
#include "core/tensor/value.h"

/* Inlined by force, so that each caller's constant arguments give it a loop of its own. */
#define VECTOR_INLINE INLINED TARGET

typedef float floats __attribute__((vector_size(LANES * 4)));
typedef float half_of_floats __attribute__((vector_size(LANES * 2)));
typedef double doubles __attribute__((vector_size(LANES * 4)));
/* A comparison gives -1 in each lane where it holds, so subtracting one counts. */
typedef int32_t integers __attribute__((vector_size(LANES * 4)));

VECTOR_INLINE floats repeated(float value);
VECTOR_INLINE floats load_f32(const char *address);
VECTOR_INLINE floats load_f16(const char *address);
VECTOR_INLINE floats load_bf16(const char *address);
VECTOR_INLINE doubles widened(half_of_floats values);
/* These two may return anything for a NaN. */
VECTOR_INLINE floats lesser(floats a, floats b);
VECTOR_INLINE floats greater(floats a, floats b);
VECTOR_INLINE bool holds_anywhere(integers comparison);
VECTOR_INLINE integers plus_zeros(integers counts, floats values);

enum {
    /* Two vectors a step, each with sums of its own, so that no addition waits for the last. */
    STEP = 2 * LANES,
    SEARCH_STEP = 4 * LANES,
    /* In bytes. The CPU's own prefetcher stops at the end of each page. */
    PREFETCH_DISTANCE = 2048
};

/* A block's sum of squares is good to 2^-45. A spread that is less than this share of it would
 * be good to less than 2^-29, and is measured again. That is where |mean| exceeds 256 stds. */
static const double LEAST_SPREAD = 0x1p-16;

VECTOR_INLINE floats load(uint32_t type, const char *values, size_t index)
{
    const char *address = values + index * value_size(type);
    if (type == SONDE_F32)
        return load_f32(address);
    return type == SONDE_F16 ? load_f16(address) : load_bf16(address);
}

/* The address may lie past the tensor, which is harmless to a prefetch but not to a pointer. */
VECTOR_INLINE void prefetch_after(uint32_t type, const char *values, size_t index, size_t count)
{
    uintptr_t address = (uintptr_t)values + index * value_size(type) + PREFETCH_DISTANCE;
    for (size_t offset = 0; offset < count * value_size(type); offset += CACHE_LINE)
        __builtin_prefetch((const void *)(address + offset)); /* NOLINT(*-no-int-to-ptr) */
}

VECTOR_INLINE floats magnitudes(floats values)
{
    return (floats)((integers)values & INT32_MAX);
}

VECTOR_INLINE integers are_finite(floats values)
{
    return magnitudes(values) < __builtin_inff();
}

VECTOR_INLINE floats finite_or(floats values, float substitute)
{
    integers finite = are_finite(values);
    return (floats)(((integers)values & finite) | ((integers)repeated(substitute) & ~finite));
}

/* The lower (0) or upper (1) half of a vector, which may be in memory or in a register. */
VECTOR_INLINE doubles widened_half(const void *vector, size_t side)
{
    half_of_floats half;
    memcpy(&half, (const char *)vector + side * sizeof half, sizeof half);
    return widened(half);
}

VECTOR_INLINE double sum_of(doubles values)
{
    double sum = 0;
    for (int lane = 0; lane < LANES / 2; lane++)
        sum += values[lane];
    return sum;
}

VECTOR_INLINE uint64_t count_of(integers counts)
{
    int32_t count = 0;
    for (int lane = 0; lane < LANES; lane++)
        count += counts[lane];
    return (uint64_t)count;
}

/* Figures lane by lane. The sums are doubles, or a mean near zero would be all rounding. */
struct lanes {
    floats min;
    floats max;
    doubles sums[2];
    doubles squares[2];
};

struct lane_counts {
    integers zero;
    integers finite;
    integers inf;
    integers neg_inf;
};

VECTOR_INLINE void add_vector(struct lanes *lanes, struct lane_counts *counts, uint32_t type,
                              const char *values, size_t index, bool has_specials)
{
    floats loaded = load(type, values, index);
    counts->zero = plus_zeros(counts->zero, loaded);
    lanes->min = lesser(lanes->min, has_specials ? finite_or(loaded, __builtin_inff()) : loaded);
    lanes->max = greater(lanes->max, has_specials ? finite_or(loaded, -__builtin_inff()) : loaded);
    if (has_specials) {
        counts->finite -= are_finite(loaded);
        counts->inf -= magnitudes(loaded) == __builtin_inff();
        counts->neg_inf -= loaded == -__builtin_inff();
        loaded = finite_or(loaded, 0);
    }
    /* Widening straight from memory saves the instruction that splits a register. */
    bool is_in_memory = type == SONDE_F32 && !has_specials;
    const void *vector = is_in_memory ? values + index * sizeof(float) : (const char *)&loaded;
    doubles lower = widened_half(vector, 0);
    doubles upper = widened_half(vector, 1);
    lanes->sums[0] += lower;
    lanes->sums[1] += upper;
    lanes->squares[0] += lower * lower;
    lanes->squares[1] += upper * upper;
}

/* Leaves the sum of squares in `spread`. Without `has_specials`, a NaN or Inf among the values
 * makes that not finite, and nothing else can. */
VECTOR_INLINE struct accumulator sweep(uint32_t type, const char *values, size_t count,
                                       bool has_specials)
{
    struct lanes even = {repeated(__builtin_inff()), repeated(-__builtin_inff())};
    struct lanes odd = even;
    struct lane_counts counts = {0};
    for (size_t index = 0; index < count; index += STEP) {
        prefetch_after(type, values, index, STEP);
        add_vector(&even, &counts, type, values, index, has_specials);
        add_vector(&odd, &counts, type, values, index + LANES, has_specials);
    }

    floats min = lesser(even.min, odd.min);
    floats max = greater(even.max, odd.max);
    struct accumulator block = {
        .finite_count = has_specials ? count_of(counts.finite) : count,
        .inf_count = count_of(counts.inf),
        .neg_inf_count = count_of(counts.neg_inf),
        .zero_count = count_of(counts.zero),
        .min = min[0],
        .max = max[0],
        .sum = sum_of(even.sums[0] + even.sums[1] + odd.sums[0] + odd.sums[1]),
        .spread = sum_of(even.squares[0] + even.squares[1] + odd.squares[0] + odd.squares[1]),
    };
    block.nan_count = count - block.finite_count - block.inf_count;
    for (int lane = 1; lane < LANES; lane++) {
        block.min = MIN(block.min, min[lane]);
        block.max = MAX(block.max, max[lane]);
    }
    return block;
}

/* The sum of the finite values' squared distances from `pivot`. */
VECTOR_INLINE double squares_about(uint32_t type, const char *values, size_t count, float pivot)
{
    doubles squares[2] = {0};
    for (size_t index = 0; index < count; index += LANES) {
        floats loaded = finite_or(load(type, values, index), pivot);
        doubles lower = widened_half(&loaded, 0) - (double)pivot;
        doubles upper = widened_half(&loaded, 1) - (double)pivot;
        squares[0] += lower * lower;
        squares[1] += upper * upper;
    }
    return sum_of(squares[0] + squares[1]);
}

/* `count` is a multiple of STEP. Most blocks are read once, and the rest again from the cache. */
VECTOR_INLINE struct accumulator measure_block(uint32_t type, const char *values, size_t count,
                                               bool expects_specials)
{
    struct accumulator block = {0};
    if (!expects_specials)
        block = sweep(type, values, count, false);
    if (expects_specials || !__builtin_isfinite(block.spread))
        block = sweep(type, values, count, true);
    if (block.finite_count == 0 || block.min == block.max) {
        block.spread = 0;
        return block;
    }

    double squares = block.spread;
    double mean = block.sum / (double)block.finite_count;
    block.spread = squares - block.sum * mean;
    if (block.spread < squares * LEAST_SPREAD) {
        /* No value is nearer to the mean than this float, so at most one bit cancels. */
        float pivot = (float)mean;
        double excess = (mean - pivot) * (mean - pivot) * (double)block.finite_count;
        block.spread = squares_about(type, values, count, pivot) - excess;
    }
    return block;
}

VECTOR_INLINE void add_as(struct accumulator *total, uint32_t type, const char *values,
                          size_t count)
{
    bool had_specials = false;
    while (count >= STEP) {
        size_t taken = MIN(count - count % STEP, TENSOR_BLOCK);
        struct accumulator block = measure_block(type, values, taken, had_specials);
        accumulator_combine(total, &block);
        had_specials = block.finite_count < taken;
        values += taken * value_size(type);
        count -= taken;
    }
    tensor_scalar_path.add(total, type, values, count);
}

VECTOR_INLINE size_t find_above_as(uint32_t type, const char *values, size_t count, float threshold)
{
    size_t index = 0;
    for (; index + SEARCH_STEP <= count; index += SEARCH_STEP) {
        integers above = {0};
#pragma GCC unroll 4
        for (size_t offset = 0; offset < SEARCH_STEP; offset += LANES)
            above |= load(type, values, index + offset) > threshold;
        if (holds_anywhere(above))
            break;
    }
    while (index + LANES <= count && !holds_anywhere(load(type, values, index) > threshold))
        index += LANES;
    while (index < count && !(value_at(type, values + index * value_size(type)) > threshold))
        index++;
    return index;
}

static TARGET void add(struct accumulator *total, uint32_t type, const char *values, size_t count)
{
    if (type == SONDE_F32)
        add_as(total, SONDE_F32, values, count);
    else if (type == SONDE_F16)
        add_as(total, SONDE_F16, values, count);
    else
        add_as(total, SONDE_BF16, values, count);
}

static TARGET size_t find_above(uint32_t type, const char *values, size_t count, float threshold)
{
    if (type == SONDE_F32)
        return find_above_as(SONDE_F32, values, count, threshold);
    if (type == SONDE_F16)
        return find_above_as(SONDE_F16, values, count, threshold);
    return find_above_as(SONDE_BF16, values, count, threshold);
}

#endif
