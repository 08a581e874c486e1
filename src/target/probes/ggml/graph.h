/* Under --tensors: a graph's nodes, what each one reads, and what its output holds.
 *
 * All of it follows from how the graph is built, so it is worked out once for each graph, before
 * the scheduler puts copies in place of the tensors that cross between backends. */
#ifndef TARGET_PROBES_GGML_GRAPH_H
#define TARGET_PROBES_GGML_GRAPH_H

#include "target/probes/ggml/ggml.h"

enum {
    NO_NODE = UINT32_MAX,
    MAX_TOKEN_SETS = 8
};

/* An axis that consists of `count` parts, of `step` indexes each. */
struct axis_cut {
    int axis;
    int64_t step;
    int64_t count;
};

/* How a tensor divides into rows. With a cache for each sequence it takes two axes: the first
 * counts a sequence's tokens, and the second the sequences. With none, the whole is one row. */
struct row_layout {
    int cut_count;
    struct axis_cut cuts[2];
};

/* The graph's tokens, or those of another set that GET_ROWS picks by `indexes`. */
struct token_set {
    size_t count;
    int parent;
    const struct ggml_tensor *indexes;
};

/* A tensor that the graph computes, or a tensor of floats that the program fills in. */
struct graph_node {
    const struct ggml_tensor *tensor;
    int token_set; /* UNKNOWN if it is not laid out by token */
    struct row_layout layout;
    unsigned flags; /* enum values_flag */
    bool is_input;
    bool writes_cache;
    bool reads_unseen; /* values that are neither a weight nor in this graph */
    bool holds_cache;  /* it is made of what a cache holds, and is not laid out by token */
    bool holds_scores; /* of attention */
    bool is_sampling;  /* it follows from the logits */
    bool must_be_finite;
    uint32_t inputs[GGML_SOURCES]; /* for each source its node, through any views; or NO_NODE */
    const char *op;
    uint32_t input_id; /* an input's id and traits, from the first time that it is recorded */
    unsigned input_traits;
};

/* A zeroed one describes no graph. */
struct graph {
    const struct ggml_graph *described;
    int size;
    struct graph_node *nodes; /* the inputs first, and every node after those that it reads */
    size_t count;
    size_t capacity;
    size_t input_count;
    struct graph_slot *slots;
    size_t slot_count;

    struct token_set sets[MAX_TOKEN_SETS];
    int set_count;                       /* 0 if it embeds no tokens */
    const struct ggml_tensor *token_ids; /* or NULL */
    size_t sequences;                    /* that it computes side by side; 1 if it does not tell */

    /* The pass that last told its nodes' inputs, and how many it got to. */
    uint64_t told_pass;
    uint64_t told_epoch;
    size_t told_count;
};

/* Does nothing if it already describes this one. False when out of memory. */
bool graph_describe(struct graph *graph, struct ggml_graph *source);

/* The same addresses may now hold other tensors. */
static inline void graph_forget(struct graph *graph)
{
    graph->described = NULL;
}

void graph_free(struct graph *graph);

/* NULL if the graph does not compute it. */
const struct graph_node *graph_find(const struct graph *graph, const struct ggml_tensor *tensor);

/* The same, but faster for one of the two nodes after `last`, which may be NULL. */
static inline const struct graph_node *graph_find_after(const struct graph *graph,
                                                        const struct graph_node *last,
                                                        const struct ggml_tensor *tensor)
{
    for (ptrdiff_t ahead = 1; last && ahead <= 2 && ahead < graph->nodes + graph->count - last;
         ahead++) {
        if (last[ahead].tensor == tensor)
            return last + ahead;
    }
    return graph_find(graph, tensor);
}

/* The tensor that `tensor` is a view of, or else itself. */
const struct ggml_tensor *behind_views(const struct ggml_tensor *tensor);

/* `ops` are names with a space before and after each. */
bool op_is_among(const struct graph_node *node, const char *ops);

/* NULL if that source is no node. */
static inline const struct graph_node *input_of(const struct graph *graph,
                                                const struct graph_node *node, int source)
{
    return node->inputs[source] == NO_NODE ? NULL : &graph->nodes[node->inputs[source]];
}

#endif
