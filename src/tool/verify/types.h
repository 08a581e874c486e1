/* ggml's number types, decoded without ggml. */
#ifndef TOOL_VERIFY_TYPES_H
#define TOOL_VERIFY_TYPES_H

#include "core/common.h"

struct number_type {
    const char *name;
    uint32_t block_length;
    uint32_t block_size;
    void (*decode)(const uint8_t *block, float *out);
    /* Of a quantised type that a cache may have: the widest gap between two of a block's levels,
     * over the block's largest value. Else 0. */
    double step;
};

/* NULL for one that only ggml can decode. */
const struct number_type *type_named(const char *name);

#endif
