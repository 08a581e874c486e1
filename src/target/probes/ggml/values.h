/* Records the values of one node's output row by row, and what the node read. */
#ifndef TARGET_PROBES_GGML_VALUES_H
#define TARGET_PROBES_GGML_VALUES_H

#include "target/probes/ggml/rows.h"

struct output {
    const struct ggml_tensor *tensor;
    uint32_t id;
    unsigned traits;
    const struct ggml_tensor *fused; /* the node before, if the two were computed as one */
    const struct graph_node *node;   /* the tensor's, if the caller has found it */
};

/* Row r is for the worker with `index` r % `count`. */
struct share {
    size_t index;
    size_t count;
};

#define ALONE ((struct share){0, 1})

/* What the user wants of a node, and how it is to be read; 0 for nothing. */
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
    __builtin_prefetch(&tensor_end(tensor)->data);
}

/* Does nothing without traits or rows. A device's tensor is copied to the host first. */
void values_record(struct output output, const struct graph_rows *rows, struct share share);

/* Records which nodes this one read. Once for each node, by the thread that runs the graph. */
void values_tell_inputs(struct output output, const struct graph_rows *rows);

/* Both of these, where one thread does all. */
static inline void values_record_alone(struct output output, const struct graph_rows *rows)
{
    values_tell_inputs(output, rows);
    values_record(output, rows, ALONE);
}

/* Before a graph runs: finds its rows as rows_begin_graph() does, and records what it is given. */
void values_begin_graph(struct graph *graph, struct ggml_graph *source);

#endif
