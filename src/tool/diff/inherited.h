/* The error that a tensor has from its inputs, and how its own goes with position.
 *
 * RoPE turns a difference between two runs and a sum adds differences up, but neither can magnify
 * one. So such a tensor is held to its own inputs, however noisy the rest of the model is. */
#ifndef TOOL_DIFF_INHERITED_H
#define TOOL_DIFF_INHERITED_H

#include "tool/diff/stretch.h"

/* A tensor's rows at a range of positions. */
struct band {
    uint32_t first;
    uint32_t last;
    size_t count;
    double error; /* both are the root of the mean square */
    double inherited;
};

struct bands {
    struct band all;
    struct band early; /* the first and the last quarter; empty if there are few positions */
    struct band late;
    bool has_wider_source; /* the tensor is made from a part of it, such as Q from QKV */
};

/* Of the rows that all `sources` have too. Without sources nothing is inherited. */
struct bands bands_of(const struct errors *errors, const struct shared_tensor *tensor,
                      const tensor_list *sources);

#endif
