/* How ggml's backends round, as variances. */
#include "tool/verify/rounding.h"

#include <float.h>
#include <math.h>

#include "tool/dialect/backends.h"
#include "tool/verify/types.h"

#ifdef __aarch64__
static const bool CPU_SUMS_IN_F16 = true;
#else
static const bool CPU_SUMS_IN_F16 = false;
#endif

static const double F16_OVERFLOW = 65520;
/* Whole numbers are exact, but an error is measured in units of this. */
static const double INDEX_NOISE = 0.01;

enum {
    BLOCK = 32,
    K_BLOCK = 256,
    /* Up to so many rows, a device uses kernels for vectors. Those, and the CPU's, share a sum
     * among at least so many lanes. */
    MOST_VECTOR_ROWS = 8,
    FEWEST_LANES = 8
};

/* ggml_prec, which a product has as its first parameter. */
enum {
    PRECISION_F32 = 10,
    PRECISION_BF16 = 15
};

bool runs_on_device(const struct tensor *node)
{
    return backend_is_device(text_of(node->backend));
}

/* Vulkan's specification and CUDA's fast math promise these 11 bits. A CPU loses two or three. */
double function_error(const struct tensor *node)
{
    return runs_on_device(node) ? F16_UNIT / 2 : 8 * F32_UNIT;
}

double sum_error(int64_t terms)
{
    return F32_UNIT * (8 + 2 * sqrt((double)terms));
}

/* An addition rounds its term to the last digit of the sum. So terms that are alike, as those of a
 * repeated token, err alike, and small ones are all lost. That digit is worth between one unit and
 * two, by how the kernel has scaled the sum. */
static double drift_of(const double *terms, int64_t count, double unit)
{
    static const double DIGITS[] = {2, 1.68, 1.41, 1.19};
    static const double WITHOUT_FRACTION = 0x1.8p52;
    double per_unit = 1 / unit, drifts[COUNT_OF(DIGITS)] = {0}, largest = 0;
    for (int64_t i = 0; i < count; i++) {
        for (size_t k = 0; k < COUNT_OF(DIGITS); k++) {
            double digits = terms[i] * per_unit * (1 / DIGITS[k]);
            drifts[k] += digits + WITHOUT_FRACTION - WITHOUT_FRACTION - digits;
        }
    }
    for (size_t k = 0; k < COUNT_OF(DIGITS); k++)
        largest = MAX(largest, fabs(drifts[k]) * DIGITS[k] * unit);
    return largest;
}

/* Each addition errs by a rounding of the sum so far, or loses its term. */
double half_sum_variance(const double *terms, int64_t count)
{
    double sum = 0, largest = 0;
    for (int64_t i = 0; i < count; i++) {
        sum += terms[i];
        largest = MAX(largest, MAX(fabs(sum), fabs(terms[i])));
    }
    double unit = MAX(largest * F16_UNIT, F16_LEAST_UNIT), variance = 0;
    for (int64_t i = 0; i < count; i++)
        variance += MIN(square(unit) / 3, square(terms[i]));
    return MAX(variance, square(drift_of(terms, count, unit)));
}

/* NaN if any is not finite. */
static double largest_of(const struct estimate *estimates, int64_t count)
{
    double largest = 0;
    for (int64_t i = 0; i < count; i++) {
        if (!isfinite(estimates[i].value))
            return NAN;
        largest = MAX(fabs(estimates[i].value), largest);
    }
    return largest;
}

/* A block's largest value may be cut off by a whole step, and its scale is an f16. */
static void round_to_blocks(double step, struct estimate *estimates, int64_t count)
{
    for (int64_t start = 0; start < count; start += BLOCK) {
        int64_t end = MIN(start + BLOCK, count);
        double largest = largest_of(estimates + start, end - start);
        double gap = largest * step < F16_OVERFLOW ? largest * step : NAN;
        for (int64_t i = start; i < end; i++)
            estimates[i].variance += square(gap) / 2 + square(F16_LEAST_UNIT / step);
    }
}

/* A device may round toward zero, which errs by two units, and may flush the smallest values. */
void round_to_type(const struct tensor *node, struct estimate *estimates, int64_t count)
{
    if (node->block_length > 1) {
        round_to_blocks(type_named(node->type)->step, estimates, count);
        return;
    }
    bool is_half = is_type(node, "f16");
    double unit = is_half ? F16_UNIT : is_type(node, "bf16") ? BF16_UNIT : F32_UNIT;
    double least = is_type(node, "i32")   ? INDEX_NOISE
                   : !is_half             ? FLT_MIN
                   : runs_on_device(node) ? 0x1p-14
                                          : F16_LEAST_UNIT;
    for (struct estimate *estimate = estimates; estimate < estimates + count; estimate++) {
        if (!(fabs(estimate->value) < (is_half ? F16_OVERFLOW : FLT_MAX)))
            estimate->value = NAN;
        estimate->variance += square(2 * unit * estimate->value) + square(least);
    }
}

struct activations {
    int64_t length;
    double floor;        /* variance, whatever the weights are */
    double result_error; /* relative to the result */
    double half_share;   /* of the variance of one sum in f16; 0 if it is kept in f32 */
    bool adds_offsets;   /* a block's offset is multiplied by the sum of its activations, */
    bool sums_unrounded; /* which may be taken before they are rounded */
    double *variances;   /* of each, for a weight of 1 */
    double *shifts;
    double *terms;
    double values[];
};

/* To the nearest number of a float type with that unit. */
static double rounded(double value, double unit, double least_unit)
{
    int exponent = 0;
    frexp(value, &exponent);
    double gap = MAX(ldexp(unit, exponent), 2 * least_unit);
    return rint(value / gap) * gap;
}

double nearest_half(double value)
{
    return rounded(value, F16_UNIT, F16_LEAST_UNIT);
}

static void round_as_floats(struct activations *row, double unit, double least_unit, bool shifts)
{
    for (int64_t i = 0; i < row->length; i++) {
        double value = row->values[i];
        row->variances[i] += square(MAX(unit * fabs(value), MIN(least_unit, fabs(value)))) / 3;
        row->shifts[i] += shifts ? rounded(value, unit, least_unit) - value : 0;
    }
}

/* One large value coarsens its whole block. Halfway between two levels, kernels differ. */
static void round_as_blocks(struct activations *row, int64_t length, double levels)
{
    for (int64_t start = 0; start < row->length; start += length) {
        int64_t end = MIN(start + length, row->length);
        double largest = 0;
        for (int64_t i = start; i < end; i++)
            largest = MAX(fabs(row->values[i]), largest);
        double step = largest / levels;
        double stored = length == K_BLOCK ? step : nearest_half(step);
        for (int64_t i = start; step > 0 && i < end; i++) {
            double steps = row->values[i] / step, level = rint(steps);
            bool is_tie = fabs(steps - level) > 0.5 - 4 * F32_UNIT * levels;
            row->variances[i] += square(step) / (is_tie ? 1 : 12);
            row->shifts[i] = level * stored - row->values[i];
        }
    }
}

/* CUDA quantises to four bits for weights of four-bit floats, and shares scales for q2_K. */
static void round_for_quantised(struct activations *row, const struct tensor *node,
                                const struct tensor *weights, int64_t batch)
{
    bool is_device = runs_on_device(node);
    bool is_cuda = starts_with(node->backend, "CUDA");
    int64_t length = is_device ? (is_type(weights, "q2_K") ? 2 * BLOCK : BLOCK)
                               : (weights->block_length == K_BLOCK ? K_BLOCK : BLOCK);
    bool is_fp4 = is_cuda && strstr(weights->type, "fp4") && batch > MOST_VECTOR_ROWS;
    round_as_blocks(row, length, is_fp4 ? 2 : INT8_MAX);
    row->sums_unrounded = is_device && !starts_with(node->backend, "Vulkan");
    row->adds_offsets = is_device || is_type(weights, "q4_1") || is_type(weights, "q5_1");
}

/* A device may convert both sides to f16, or to as few bits, and store the result so too. */
static void round_for_device(struct activations *row, double unit)
{
    round_as_floats(row, unit, F16_LEAST_UNIT, false);
    for (int64_t i = 0; i < row->length; i++) {
        row->variances[i] += square(unit * row->values[i]);
        row->floor += square(F16_LEAST_UNIT * row->values[i]);
    }
    row->result_error += DEVICE_CONVERSIONS * unit;
}

struct activations *activations_of(const float *values, int64_t length, const struct tensor *node,
                                   const struct tensor *weights, int64_t batch)
{
    struct activations *row = allocate(1, sizeof *row + 4 * (size_t)length * sizeof(double));
    *row = (struct activations){length, .result_error = sum_error(length)};
    row->variances = row->values + length;
    row->shifts = row->variances + length;
    row->terms = row->shifts + length;
    for (int64_t i = 0; i < length; i++) {
        row->values[i] = values[i];
        row->variances[i] = square(row->result_error * values[i]);
    }
    row->floor = square(FLT_MIN * (double)length);
    if (strcmp(node->backend, "BLAS") == 0)
        return row;

    bool is_bf16 = is_type(weights, "bf16");
    if (weights->block_length > 1)
        round_for_quantised(row, node, weights, batch);
    else if (is_bf16)
        round_as_floats(row, BF16_UNIT, FLT_MIN, true);
    else if (is_type(weights, "f16"))
        round_as_floats(row, F16_UNIT, F16_LEAST_UNIT, true);

    int32_t precision = starts_with(node->op, "MUL_MAT") ? node->parameters[0] : 0;
    if (runs_on_device(node)) {
        round_for_device(row, is_bf16 || precision == PRECISION_BF16 ? BF16_UNIT : F16_UNIT);
        row->half_share = precision == PRECISION_F32 ? 0
                          : batch > MOST_VECTOR_ROWS ? 1
                                                     : 1.0 / FEWEST_LANES;
    } else if (CPU_SUMS_IN_F16 && is_type(weights, "f16")) {
        row->half_share = 1.0 / FEWEST_LANES;
    }
    return row;
}

/* The offset is as large as the block's largest weight, and the sum is an f16. */
static double offsets_variance(const struct activations *row, const float *weights)
{
    double variance = 0;
    for (int64_t start = 0; start < row->length; start += BLOCK) {
        double largest = 0, sum = 0, shift = 0, noise = 0;
        for (int64_t i = start; i < MIN(start + BLOCK, row->length); i++) {
            largest = MAX(largest, fabsf(weights[i]));
            sum += row->values[i];
            shift += row->shifts[i];
            noise += row->variances[i];
        }
        variance += square(largest) *
                    (square(F16_UNIT * sum) + (row->sums_unrounded ? square(shift) + noise : 0));
    }
    return variance;
}

struct estimate dot_product(struct activations *row, const float *weights)
{
    struct estimate sum = {0};
    for (int64_t i = 0; i < row->length; i++) {
        double weight = weights[i];
        sum.value += weight * row->values[i];
        sum.variance += weight * weight * row->variances[i];
        sum.shift += weight * row->shifts[i];
    }
    sum.variance += row->floor + square(row->result_error * sum.value);
    if (row->adds_offsets)
        sum.variance += offsets_variance(row, weights);
    if (row->half_share > 0) {
        for (int64_t i = 0; i < row->length; i++)
            row->terms[i] = weights[i] * row->values[i];
        sum.variance += row->half_share * half_sum_variance(row->terms, row->length);
    }
    return sum;
}
