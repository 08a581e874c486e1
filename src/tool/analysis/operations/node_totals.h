/* Each graph node's time and work in each phase: what the views of operations group. */
#ifndef TOOL_ANALYSIS_OPERATIONS_NODE_TOTALS_H
#define TOOL_ANALYSIS_OPERATIONS_NODE_TOTALS_H

#include "core/format/bound.h"
#include "tool/analysis/analysis.h"

struct tally {
    uint64_t count;
    uint64_t ns;
    uint64_t flops;
    uint64_t bytes;
    uint64_t flops_ns; /* the time in which those are known */
    uint64_t bytes_ns;
    uint64_t device_ns; /* of its kernels */
    uint64_t kernels;
    bool has_untimed_kernels;
    bool may_move_less; /* a device chose the experts of several tokens, which may be the same */
    bool flops_unknown;
    bool bytes_unknown;
};

struct node_total {
    struct tally tally;
    bool is_queued; /* its time is the device's, not the host's */
    uint64_t max_ns;
    uint64_t order; /* in which the nodes first ran */
    uint64_t shape_version;
    int64_t bytes; /* of the last call */
    int64_t parameters;
    int64_t weight_bytes;
    string_builder output; /* the last shapes */
    string_builder inputs;
};

struct node_call {
    uint32_t node;
    int64_t flops; /* or UNKNOWN */
    int64_t bytes;
    uint64_t duration;
    uint32_t depth; /* of its pass */
};

/* The nodes of a thread's open batch, whose phase is known only when it ends. */
struct open_batch {
    VECTOR(struct node_call) calls;
};

struct node_totals {
    const struct trace *trace;
    const struct query *query;
    VECTOR(struct node_total) by_node[PHASE_LIMIT];
    uint64_t calls;
    bool has_device_time;                   /* for the nodes of a graph that a device computed */
    VECTOR(struct open_batch) open_batches; /* by thread */
};

struct node_totals *node_totals_begin(const struct analysis *analysis);

/* Of one run. `flops` and `bytes` may be UNKNOWN. */
struct tally tally_of(uint64_t ns, int64_t flops, int64_t bytes);

/* Fills in the FLOPs and bytes, if they are known for most of the time. */
void tally_costs(const struct tally *tally, struct layer_costs *costs);

void tally_add(struct tally *sum, const struct tally *part);

/* The same for nodes with the same op and weight role, in any layer. */
uint32_t op_group_of(struct map *groups, const struct graph_node *node, bool by_backend);

/* For the cells of a table. */
struct value tally_share(const struct analysis *analysis, const struct tally *tally,
                         enum phase phase);
struct value tally_per_token(const struct analysis *analysis, const struct tally *tally,
                             enum phase phase);
struct value tally_device_time(const struct tally *tally);
struct value tally_flops(const struct tally *tally);
struct value tally_bytes(const struct tally *tally);
struct value tally_flop_rate(const struct tally *tally);
struct value tally_byte_rate(const struct tally *tally);

/* For nodes on one backend: over their kernels' own time, if they have any. */
struct value tally_own_flop_rate(const struct tally *tally);
struct value tally_own_byte_rate(const struct tally *tally);

/* How to get operations into a trace that has none. */
extern const char NO_OPS_HINT[];

#endif
