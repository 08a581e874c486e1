/* Summarizes a row in one pass of single-precision sums, and again with care if that falls short.
 */
#include "core/tensor/sketch.h"

#include "core/tensor/accumulator.h"
#include "core/tensor/float_mode.h"
#include "core/tensor/path.h"
#include "core/tensor/value.h"

enum {
    LANES = 8,
    VECTORS = SKETCH_SIZE / LANES,
    GATHERED = 32 * SKETCH_SIZE,
    /* A row often lies in other cores' caches, and is over before the CPU thinks of fetching it. */
    PREFETCHED = 16 * CACHE_LINE
};

/* Float sums are good to some 1e-6. The variance is a difference of them, and below this share of
 * the mean square it has too few digits left. Squares underflow below the other. */
static const float LEAST_VARIANCE = 0.01F;
static const float LEAST_SQUARES = 1e-25F;

typedef float floats __attribute__((vector_size(LANES * sizeof(float))));
typedef uint32_t words __attribute__((vector_size(LANES * sizeof(float))));

struct sums {
    floats sketch[VECTORS];
    floats sum;
    floats squares;
    floats min;
    floats max;
    words checksum;
    uint32_t groups; /* of SKETCH_SIZE values */
};

/* Bit j is the sign of value j of a group. */
static inline uint32_t signs_of(uint32_t group)
{
    uint32_t bits = (group + 1) * 0x9E3779B1U;
    bits = (bits ^ bits >> 15) * 0x85EBCA77U;
    return bits ^ bits >> 13;
}

#define PICK(condition, a, b) \
    ((floats)(((words)(condition) & (words)(a)) | (~(words)(condition) & (words)(b))))

INLINED void add_groups_inline(struct sums *shared, const char *values, size_t groups)
{
    static const words first_shifts = {31, 30, 29, 28, 27, 26, 25, 24};
    struct sums sums = *shared;
    for (size_t group = 0; group < groups; group++) {
        words signs = (words){0} + signs_of(sums.groups++);
        floats x[VECTORS];
        __builtin_prefetch(values + PREFETCHED);
        __builtin_prefetch(values + PREFETCHED + CACHE_LINE);
#pragma GCC unroll 4
        for (uint32_t v = 0; v < VECTORS; v++, values += sizeof *x) {
            memcpy(&x[v], values, sizeof *x);
            words flipped = (words)x[v] ^ (signs << (first_shifts - v * LANES) & 0x80000000U);
            sums.sketch[v] += (floats)flipped;
            /* Without the shift, two flipped signs would cancel. */
            sums.checksum += (words)x[v] ^ (words)x[v] >> (13 + v);
        }
        sums.checksum = (sums.checksum ^ sums.checksum >> 15) * 0x85EBCA77U;
        sums.sum += (x[0] + x[1]) + (x[2] + x[3]);
        sums.squares += (x[0] * x[0] + x[1] * x[1]) + (x[2] * x[2] + x[3] * x[3]);
        floats low[] = {PICK(x[0] < x[1], x[0], x[1]), PICK(x[2] < x[3], x[2], x[3])};
        floats high[] = {PICK(x[0] < x[1], x[1], x[0]), PICK(x[2] < x[3], x[3], x[2])};
        *low = PICK(low[0] < low[1], low[0], low[1]);
        *high = PICK(high[0] > high[1], high[0], high[1]);
        sums.min = PICK(*low < sums.min, *low, sums.min);
        sums.max = PICK(*high > sums.max, *high, sums.max);
    }
    *shared = sums;
}

#ifdef __x86_64__
__attribute__((target("avx2"))) static void add_groups_avx2(struct sums *sums, const char *values,
                                                            size_t groups)
{
    add_groups_inline(sums, values, groups);
}
#endif

static void add_groups(struct sums *sums, const void *values, size_t groups)
{
#ifdef __x86_64__
    if (tensor_fastest_path() != &tensor_scalar_path) {
        add_groups_avx2(sums, values, groups);
        return;
    }
#endif
    add_groups_inline(sums, values, groups);
}

static size_t count_of(const sonde_tensor *row)
{
    size_t count = 1;
    for (uint32_t axis = 0; axis < row->rank; axis++)
        count *= (size_t)row->shape[axis];
    return count;
}

static bool is_contiguous(const sonde_tensor *row)
{
    bool is_plain = true;
    bool has_strides = false;
    int64_t expected = (int64_t)value_size(row->type);
    for (uint32_t axis = row->rank; axis-- > 0; expected *= row->shape[axis]) {
        is_plain &= row->shape[axis] == 1 || row->strides[axis] == expected;
        has_strides |= row->strides[axis] != 0;
    }
    return is_plain || !has_strides;
}

size_t row_values(const sonde_tensor *row, size_t first, float *out, size_t most)
{
    size_t count = MIN(count_of(row) - first, most);
    bool is_plain = is_contiguous(row);
    for (size_t i = 0; i < count; i++) {
        int64_t index = (int64_t)(first + i);
        int64_t offset = is_plain ? index * (int64_t)value_size(row->type) : 0;
        for (uint32_t axis = is_plain ? 0 : row->rank; axis-- > 0; index /= row->shape[axis])
            offset += index % row->shape[axis] * row->strides[axis];
        out[i] = value_at(row->type, (const char *)row->data + offset);
    }
    return count;
}

/* The last group is filled up with zeros, which must not reach the extremes. */
static void add_last_group(struct sums *sums, float *values, size_t count)
{
    floats min = sums->min;
    floats max = sums->max;
    for (size_t i = 0; i < count; i++) {
        min[0] = MIN(min[0], values[i]);
        max[0] = MAX(max[0], values[i]);
    }
    memset(values + count, 0, (SKETCH_SIZE - count) * sizeof *values);
    add_groups(sums, values, 1);
    sums->min = min;
    sums->max = max;
}

static void add_row(struct sums *sums, const sonde_tensor *row, size_t count)
{
    size_t done = 0;
    if (row->type == SONDE_F32 && is_contiguous(row)) {
        add_groups(sums, row->data, count / SKETCH_SIZE);
        done = count / SKETCH_SIZE * SKETCH_SIZE;
    }
    while (done < count) {
        float values[GATHERED];
        size_t taken = row_values(row, done, values, GATHERED);
        add_groups(sums, values, taken / SKETCH_SIZE);
        if (taken % SKETCH_SIZE > 0)
            add_last_group(sums, values + taken / SKETCH_SIZE * SKETCH_SIZE, taken % SKETCH_SIZE);
        done += taken;
    }
}

static void round_sketch(const struct sums *sums, struct row_summary *summary)
{
    float values[SKETCH_SIZE];
    uint32_t largest = 0; /* as bits, which order as the magnitudes do, with NaN on top */
    uint32_t bits[SKETCH_SIZE];
    memcpy(values, sums->sketch, sizeof values);
    memcpy(bits, sums->sketch, sizeof bits);
    for (int i = 0; i < SKETCH_SIZE; i++)
        largest = MAX(largest, bits[i] & INT32_MAX);
    float magnitude = 0;
    memcpy(&magnitude, &largest, sizeof magnitude);
    summary->has_sketch = __builtin_isfinite(magnitude);
    summary->unit = magnitude / INT16_MAX;
    float scale = magnitude > 1e-30F ? INT16_MAX / magnitude : 0;
    for (int i = 0; summary->has_sketch && i < SKETCH_SIZE; i++)
        summary->sketch[i] = (int16_t)(values[i] * scale + __builtin_copysignf(0.49F, values[i]));
}

/* Returns false if the sums cannot give the statistics. */
static bool finish_quickly(const struct sums *sums, struct row_summary *summary)
{
    float sum = 0;
    float squares = 0;
    summary->min = sums->min[0];
    summary->max = sums->max[0];
    for (int i = 0; i < LANES; i++) {
        sum += sums->sum[i];
        squares += sums->squares[i];
        summary->min = MIN(summary->min, sums->min[i]);
        summary->max = MAX(summary->max, sums->max[i]);
        summary->checksum = summary->checksum * 0x01000193U + sums->checksum[i];
    }
    summary->mean = sum / (float)summary->count;
    float mean_square = squares / (float)summary->count;
    float variance = mean_square - summary->mean * summary->mean;
    if (!__builtin_isfinite(squares) || squares < LEAST_SQUARES ||
        variance < LEAST_VARIANCE * mean_square)
        return false;
    summary->std = (float)square_root(variance);
    summary->l2 = (float)square_root(squares);
    return true;
}

static void finish_with_care(const sonde_tensor *row, struct row_summary *summary)
{
    struct accumulator total = {0};
    accumulator_add_tensor(&total, row);
    sonde_tensor_stats stats = accumulator_finish(&total);
    summary->nan_count = stats.nan_count;
    summary->inf_count = stats.inf_count;
    summary->neg_inf_count = stats.neg_inf_count;
    summary->min = (float)stats.min;
    summary->max = (float)stats.max;
    summary->mean = (float)stats.mean;
    summary->std = (float)stats.std;
    summary->l2 = (float)stats.l2;
}

void summarize_row(const sonde_tensor *row, struct row_summary *summary)
{
    for (size_t at = 0; at < PREFETCHED; at += CACHE_LINE)
        __builtin_prefetch((const char *)row->data + at);
    struct float_mode theirs = float_mode_enter();
    struct sums sums = {.min = (floats){0} + __builtin_inff(),
                        .max = (floats){0} - __builtin_inff()};
    *summary = (struct row_summary){count_of(row)};
    add_row(&sums, row, summary->count);
    round_sketch(&sums, summary);
    if (!finish_quickly(&sums, summary))
        finish_with_care(row, summary);
    float_mode_leave(theirs, summary);
}
