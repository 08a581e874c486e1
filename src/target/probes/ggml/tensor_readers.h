/* Has the CPU backend's own workers read each node's values.
 *
 * When a worker enters a node, the one before is complete, and stays so until the next barrier,
 * unless the new node writes over it. So each worker reads its rows of the node before, and goes
 * on. Only where the new node would write over them do all wait for the readers. Every worker
 * decides that alike, from the plan. The leader reads the last node once the split is over.
 *
 * A matrix product begins with a barrier, after which workers take chunks as they become free. A
 * lone reader puts its reading off until then, where it can, so that it holds nobody up. */
#ifndef TARGET_PROBES_GGML_TENSOR_READERS_H
#define TARGET_PROBES_GGML_TENSOR_READERS_H

#include "target/probes/ggml/plan.h"
#include "target/probes/ggml/values.h"

struct tensor_readers {
    /* NULL while nobody leads. ggml orders the leader's writes before the workers' reads. */
    _Alignas(64) _Atomic(const struct ggml_tensor *) first;
    atomic_bool taken;
    _Atomic uint64_t generation; /* changes when the split ends, which dismisses the workers */
    struct planned_node *nodes;
    size_t count;
    const struct graph_rows *rows;
    int workers;
    _Alignas(64) _Atomic uint64_t reads; /* that others wait for. Released by each reader. */
};

/* What a thread knows as a worker. */
struct tensor_reader {
    struct tensor_readers *readers;
    uint64_t generation;
    size_t next;
    const struct graph_node *last; /* whose output it met last */
    bool was_fused;
    uint64_t reads;
    struct share share;
};

extern THREAD_LOCAL struct tensor_reader this_reader;

/* NULL if this graph's values are not recorded. */
struct tensor_readers *readers_begin(struct planned_node *nodes, size_t count);

/* For every worker, at every node. */
void readers_enter_node(const struct ggml_worker *worker, struct node node);

/* What this worker has put off reading, if it has a tensor. Call the function after the barrier. */
extern THREAD_LOCAL struct output readers_put_off;
void readers_read_put_off(void);

INLINED bool readers_have_this_worker(void)
{
    return this_reader.readers &&
           this_reader.generation ==
               atomic_load_explicit(&this_reader.readers->generation, memory_order_relaxed);
}

/* Whether there is nothing to read as a worker enters these `length` nodes, as with most under
 * --watch. It may then call readers_skip() in place of readers_enter_node(). */
INLINED bool readers_can_skip(const struct ggml_tensor *tensor, size_t length)
{
    if (!readers_have_this_worker() || this_reader.next == 0 ||
        this_reader.next + length > this_reader.readers->count)
        return false;
    const struct planned_node *node = &this_reader.readers->nodes[this_reader.next];
    return node->tensor == tensor && !node[-1].traits && !readers_put_off.tensor &&
           !this_reader.readers->rows->tells_inputs;
}

INLINED void readers_skip(size_t length)
{
    this_reader.next += length;
    this_reader.was_fused = length > 1;
    __builtin_prefetch(this_reader.readers->nodes + this_reader.next + PLANNED_AHEAD);
}

void readers_end(struct tensor_readers *readers, bool is_complete);

#endif
