/* The nodes that a graph's splits will compute, with their ids.
 *
 * llama.cpp computes the same graph for token after token. Describing it once leaves a pointer
 * comparison and one event as the cost of a node. */
#ifndef TARGET_PROBES_GGML_PLAN_H
#define TARGET_PROBES_GGML_PLAN_H

#include "target/probes/ggml/experts.h"
#include "target/probes/ggml/node.h"

struct planned_node {
    struct ggml_tensor *tensor;
    uint32_t id;
    uint32_t fused_id;    /* when it runs as one with the next node; 0 until it has */
    uint64_t fingerprint; /* of the tensor, its backend and the layer before it */
    int64_t layer;
    uint64_t fused_with; /* on a device: a hash of the other nodes that that id stands for */
    unsigned traits;     /* for its values */
    bool deals_work;     /* in chunks, to whichever worker is free */
    uint8_t routing;     /* enum routing */
};

/* The weights of one token push all else out of the caches, so a walk fetches nodes this far ahead.
 */
enum {
    PLANNED_AHEAD = 4
};

/* How a split's nodes can be timed. */
enum split_kind {
    SPLIT_CPU,    /* by hooks inside the backend */
    SPLIT_SERIAL, /* one at a time: the backend is synchronous and fuses nothing */
    SPLIT_OPAQUE, /* not at all: the backend only queues them */
};

enum split_kind split_kind_of(const char *backend);

struct split {
    enum split_kind kind;
    const char *backend;
    uint32_t model;
    uint32_t name_id;
    int graph_size; /* with `first`, tells this split from another */
    const struct ggml_tensor *first;
    size_t offset; /* into the plan's nodes */
    size_t count;
    int64_t last_layer;
    int64_t copied;   /* bytes that the scheduler brings from other backends first */
    uint64_t settled; /* the node_shapes_version() at which a pass had no shape to tell */
};

struct plan {
    struct split *splits;
    size_t split_count;
    size_t split_capacity;
    size_t next_split;
    struct planned_node *nodes;
    size_t node_capacity;
    bool has_device; /* in this graph or an earlier one */

    /* The copies that the splits so far read. Each is made once, for the first. */
    const struct ggml_tensor **copies;
    size_t copy_count;
    size_t copy_capacity;
};

/* The next split of this computation. `backend` is NULL for the CPU. NULL when out of memory. */
struct split *plan_next_split(struct plan *plan, struct ggml_backend *backend,
                              struct ggml_graph *graph);

static inline void plan_rewind(struct plan *plan)
{
    plan->next_split = 0;
}

/* The graph was rebuilt: the same addresses may now hold other tensors. */
static inline void plan_forget(struct plan *plan)
{
    plan->split_count = plan->next_split = 0;
}

void plan_free(struct plan *plan);

#endif
