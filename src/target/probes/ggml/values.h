/* Records the values of one node's output, token by token. */
#ifndef TARGET_PROBES_GGML_VALUES_H
#define TARGET_PROBES_GGML_VALUES_H

#include "target/probes/ggml/rows.h"

struct output {
    const struct ggml_tensor *tensor;
    uint32_t id;
    unsigned traits;
    size_t order; /* in its graph */
};

/* Row r is for the worker with `index` r % `count`. */
struct share {
    size_t index;
    size_t count;
};

#define ALONE ((struct share){0, 1})

/* What is wanted of a node, and how it is to be read; 0 for nothing. It goes by names and ops. */
unsigned traits_of(const struct ggml_tensor *node, int64_t layer);

/* How many rows there are to share out. */
size_t values_rows(struct output output, const struct graph_rows *rows);

/* Whether computing `next` may write over what values_record() reads. */
bool values_are_overwritten(struct output output, const struct ggml_tensor *next);

/* Fetches what the calls here will want to know of a tensor. */
static inline void values_prefetch(const struct ggml_tensor *tensor)
{
    __builtin_prefetch(&tensor->type);
    __builtin_prefetch(&tensor->strides[GGML_DIMENSIONS - 1]);
    __builtin_prefetch(&tensor->data);
}

/* Does nothing without traits or rows. A device's tensor is copied to the host first. */
void values_record(struct output output, const struct graph_rows *rows, struct share share);

#endif
