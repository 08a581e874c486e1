/* The graphs that are computed outside any pass, and the steps that they make up. */
#ifndef TOOL_ANALYSIS_GRAPHS_GRAPHS_H
#define TOOL_ANALYSIS_GRAPHS_GRAPHS_H

#include "tool/analysis/analysis.h"

struct op_time {
    uint64_t count;
    uint64_t ns;
};

/* By the op's number in `struct graphs`. */
typedef VECTOR(struct op_time) op_times;

/* All runs of the graphs with one name, structure and shape of output. */
struct graph_total {
    const char *label;
    const char *role; /* or NULL */
    const char *output;
    uint64_t nodes;
    uint64_t count;
    uint64_t ns;
    uint64_t running_ns; /* which the ops are a share of */
    bool is_queued;      /* in some run, so that its time is not known */
    op_times ops;
};

struct graph_step {
    uint64_t series; /* from 1 */
    uint64_t number;
    uint64_t steps;
    uint64_t ns;
    uint64_t graphs;
    uint64_t graph_ns;
    bool is_queued;
    uint32_t longest; /* of its graphs, if it has any */
    uint64_t longest_ns;
};

struct graphs {
    const struct analysis *analysis;
    struct map keys;
    VECTOR(struct graph_total) totals; /* in the order that they first ran */
    struct map ops;
    VECTOR(struct graph_step) steps;
    uint64_t series;
    uint64_t unlisted; /* runs of graphs, and steps, that found the lists full */
    VECTOR(struct graphs_of_thread) threads;
};

struct graphs *graphs_begin(const struct analysis *analysis);

/* Adds tables.graphs and tables.graph_steps. */
void graphs_add_to_summary(const struct graphs *graphs);

#endif
