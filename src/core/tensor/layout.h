/* Checks a tensor's shape and strides, and finds the quickest order to visit its values in. */
#ifndef CORE_TENSOR_LAYOUT_H
#define CORE_TENSOR_LAYOUT_H

#include <sonde/tensor.h>

#include "core/common.h"

struct axis {
    int64_t length;
    int64_t stride; /* in bytes */
};

/* The same values as a tensor, in the order of their addresses. */
struct layout {
    const char *data;
    uint64_t repeats;                 /* how often broadcasting repeats each value */
    uint32_t rank;                    /* at least 1 */
    struct axis axes[SONDE_MAX_RANK]; /* innermost first, with positive strides */
};

/* False if the tensor has no values, or is malformed. */
bool layout_of(const sonde_tensor *tensor, struct layout *layout);

#endif
