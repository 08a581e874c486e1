/* What a right kernel may do to a value. All of the error that is allowed comes from here and from
 * the ops: each rounding adds a variance, by the precision of its type and the size of its value.
 */
#ifndef TOOL_VERIFY_ROUNDING_H
#define TOOL_VERIFY_ROUNDING_H

#include "tool/verify/graph.h"

/* A right kernel gives something between `value` and `value + shift`, and noise of this variance.
 */
struct estimate {
    double value;
    double variance;
    double shift; /* what rounding the activations as ggml does would add */
};

/* The most that one rounding changes a value, relative to its size. */
#define F32_UNIT 0x1p-24
#define F16_UNIT 0x1p-11
#define BF16_UNIT 0x1p-8
/* And the most, where an f16 is too small to have all its digits. */
#define F16_LEAST_UNIT 0x1p-25
/* A device may convert both factors and their product, each toward zero. Those errors do not
 * cancel: each takes up to a unit from the result, on average. */
#define DEVICE_CONVERSIONS 3

static inline double square(double value)
{
    return value * value;
}

bool runs_on_device(const struct tensor *node);

/* The relative error of exp, tanh, sin and the like. */
double function_error(const struct tensor *node);

/* The relative error of a sum of so many terms in f32, in any order. */
double sum_error(int64_t terms);

/* As if an f16 had no largest value. */
double nearest_half(double value);

/* The variance of a sum that is kept in f16, in any order. */
double half_sum_variance(const double *terms, int64_t count);

/* Adds the rounding to the node's own type. A value that this type cannot hold becomes NaN. The
 * estimates are those of whole blocks. */
void round_to_type(const struct tensor *node, struct estimate *estimates, int64_t count);

/* A row of activations, as a kernel may round it for dot products with rows of another tensor. */
struct activations;

/* `node` is the op, and `batch` how many such rows it has. The result is for release(). */
struct activations *activations_of(const float *values, int64_t length, const struct tensor *node,
                                   const struct tensor *weights, int64_t batch);

struct estimate dot_product(struct activations *row, const float *weights);

#endif
