/* Statistics in the making. */
#ifndef CORE_TENSOR_ACCUMULATOR_H
#define CORE_TENSOR_ACCUMULATOR_H

#include <sonde/tensor.h>

#include "core/common.h"

/* A zeroed one is empty. */
struct accumulator {
    uint64_t finite_count;
    uint64_t nan_count;
    uint64_t inf_count; /* of both signs */
    uint64_t neg_inf_count;
    uint64_t zero_count;
    /* These are of the finite values, and mean nothing while there are none. A double holds the
     * square of any float, 2^63 times over. */
    double min;
    double max;
    double sum;
    double spread; /* the sum of squared distances from the mean */
};

/* These work in any floating-point mode, and leave it as it was. */

/* Contiguous values of a known type, at any alignment. */
void accumulator_add(struct accumulator *total, uint32_t type, const void *values, size_t count);
/* Any layout. Adds nothing if the tensor has no data or is malformed, and ignores its `stats`. */
void accumulator_add_tensor(struct accumulator *total, const sonde_tensor *tensor);
sonde_tensor_stats accumulator_finish(const struct accumulator *total);

/* Adds the part to the total. The caller must have entered the default floating-point mode. */
void accumulator_combine(struct accumulator *total, const struct accumulator *part);

#endif
