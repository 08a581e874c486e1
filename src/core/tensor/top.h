/* Finds the largest values of a row, such as a token's likeliest logits. */
#ifndef CORE_TENSOR_TOP_H
#define CORE_TENSOR_TOP_H

#include <sonde/tensor.h>

struct ranked {
    int64_t index;
    float value;
};

/* The `most` largest values that are not NaN, largest first, ties by lower index. Returns how
 * many. `row` has rank 1, and any type and stride. */
size_t tensor_top(const sonde_tensor *row, struct ranked *top, size_t most);

struct accumulator;

/* The same, and adds the row to `total` unless that is NULL. It fetches each value from memory
 * once. */
size_t tensor_top_and_add(const sonde_tensor *row, struct ranked *top, size_t most,
                          struct accumulator *total);

#endif
