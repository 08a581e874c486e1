/* A graph that is being verified, and where the bytes of its tensors come from. */
#ifndef TOOL_VERIFY_GRAPH_H
#define TOOL_VERIFY_GRAPH_H

#include "core/verify/protocol.h"
#include "tool/base/vector.h"

/* Each is given a tensor that owns its memory, and a range within it. All but the first may be
 * NULL. */
struct tensor_bytes {
    void *context;
    /* As they are now. Only for a readable tensor. */
    void (*read)(void *context, const struct tensor *owner, uint64_t offset, size_t size,
                 void *out);
    /* As the model's file has them. False if the tensor is not in it. */
    bool (*read_file)(void *context, const struct tensor *owner, uint64_t offset, size_t size,
                      void *out);
    /* Whole blocks of a type that types.c does not know. False if ggml cannot decode it either. */
    bool (*decode)(void *context, const struct tensor *tensor, const void *blocks, size_t count,
                   float *out);
    /* The index of the largest value of a contiguous f32 tensor, where NaN is the largest. */
    uint64_t (*scan)(void *context, const struct tensor *owner);
};

struct graph {
    struct tensor *tensors;
    size_t tensor_count;
    size_t node_count; /* the first tensors, in the order in which they run */
    struct tensor_bytes bytes;
    uint32_t *last_use; /* for each tensor, the last computed node that reads it or a view of it */
};

/* Nodes that a backend may compute as one, with the views among and after them. */
struct group {
    size_t first;
    size_t last;
};

/* Ends the texts of its tensors, and fills in `last_use`. Fails, naming the cause, unless every
 * index and size is within bounds. After that nothing here reads out of bounds, whatever the
 * ops' shapes and parameters are. */
void graph_prepare(struct graph *graph);

/* NULL if it has none in that place. */
const struct tensor *source_of(const struct graph *graph, const struct tensor *node, int place);

const struct tensor *owner_of(const struct graph *graph, const struct tensor *tensor);

/* The tensor itself, or the one that it is a view of. Unlike the owner, that may be a node that
 * computes in place. */
const struct tensor *producer_of(const struct graph *graph, const struct tensor *tensor);

static inline size_t index_of(const struct graph *graph, const struct tensor *tensor)
{
    return (size_t)(tensor - graph->tensors);
}

static inline int64_t rows_of(const struct tensor *tensor)
{
    return tensor->shape[1] * tensor->shape[2] * tensor->shape[3];
}

static inline bool is_op(const struct tensor *node, const char *op)
{
    return strcmp(node->op, op) == 0;
}

static inline bool is_type(const struct tensor *tensor, const char *type)
{
    return strcmp(tensor->type, type) == 0;
}

static inline bool group_has(const struct graph *graph, struct group group,
                             const struct tensor *tensor)
{
    size_t index = index_of(graph, tensor);
    return index >= group.first && index <= group.last && tensor->flags & TENSOR_COMPUTED;
}

/* Runs over the computed nodes. */
#define group_each(node, graph, group)                                 \
    for (const struct tensor *node = (graph)->tensors + (group).first; \
         node <= (graph)->tensors + (group).last; node++)              \
        if (node->flags & TENSOR_COMPUTED)

/* Whether it outlives the group: a backend need not store the other nodes. */
bool group_has_result(const struct graph *graph, struct group group, const struct tensor *node);

/* "RMS_NORM+MUL" */
const char *group_ops(const struct graph *graph, struct group group);

/* "q8_0[576,1536] × f32[576,9] → f32[1536,9]" */
const char *group_shapes(const struct graph *graph, struct group group);

bool is_contiguous(const struct tensor *tensor);
bool tensors_overlap(const struct tensor *a, const struct tensor *b);

/* Whether the scheduler copied it from another backend. */
bool is_copy(const struct tensor *tensor);

/* Its name, or that of the tensor that it is a copy of. */
struct text original_name(const struct tensor *tensor);

#endif
