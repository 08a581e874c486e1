/* A case is one group of nodes with its inputs, apart from the model and the graph around it. */
#ifndef TOOL_VERIFY_CASE_H
#define TOOL_VERIFY_CASE_H

#include "tool/verify/check.h"
#include "tool/verify/stored.h"

enum {
    CASE_MAX_TENSORS = 64
};

struct wrong_op {
    const struct graph *graph;
    struct group group;
    struct check *check;
    struct pattern pattern;
};

struct op_case {
    /* The nodes, with the views of them, and then the inputs. Each input owns its memory, and has
     * the strides that it had as a view. `graph.bytes` is empty. */
    struct graph graph;
    struct stored *stored;                /* for each tensor */
    row_parts parts;                      /* where it was wrong */
    VECTOR(struct compared_value) values; /* for people; a replay computes its own */
    struct pattern pattern;
};

struct op_case *case_of(const struct wrong_op *wrong);

/* Without tensors yet, but with room for the most. */
struct op_case *case_new(void);

static inline struct group case_group(const struct op_case *op_case)
{
    return (struct group){0, op_case->graph.node_count - 1};
}

/* The backend that computed it. */
static inline const char *case_backend(const struct op_case *op_case)
{
    return op_case->graph.tensors[0].backend;
}

/* What the case tells its reader of the prompt, in sentences. */
const char *case_reveals(const struct op_case *op_case);

/* Lays a tensor of a case into the memory of `host`, or with NULL into its own. */
void case_place(const struct graph *graph, struct tensor *tensor, const struct tensor *host,
                uint64_t offset);

/* The place of the source that a node writes its result over, or -1. */
int overwritten_source(const struct graph *graph, const struct tensor *node);

static inline uint64_t row_bytes(const struct tensor *tensor)
{
    return (uint64_t)tensor->shape[0] / tensor->block_length * tensor->block_size;
}

/* Without the gaps that a view may have. */
static inline uint64_t bytes_of_values(const struct tensor *tensor)
{
    return row_bytes(tensor) * (uint64_t)rows_of(tensor);
}

static inline bool holds_indexes(const struct tensor *tensor)
{
    return is_type(tensor, "i32") || is_type(tensor, "i64");
}

#endif
