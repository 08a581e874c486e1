/* Which nodes each node of a pass read. Most passes repeat a graph, which is then kept once. */
#ifndef TOOL_TENSORS_INPUTS_H
#define TOOL_TENSORS_INPUTS_H

#include "tool/model/trace.h"

/* A node at its place in a pass. */
struct placed_node {
    uint32_t order;
    uint32_t node;
    unsigned flags; /* enum inputs_flag */
    uint32_t input_count;
    const uint32_t *inputs; /* their orders, each below its own */
};

struct pass_graph {
    uint32_t number;
    VECTOR(struct placed_node) nodes; /* by rising order */
};

struct inputs;

struct inputs *inputs_begin(struct trace *trace);

/* Once the trace has been read. NULL if it does not say, as in those of the first release. */
const struct pass_graph *graph_of_pass(struct inputs *inputs, uint64_t process, uint64_t pass);

/* NULL if `graph` is, or does not have it. */
const struct placed_node *node_at(const struct pass_graph *graph, uint64_t order);

#endif
