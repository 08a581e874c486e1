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

struct tensor_readers;

/* NULL if this graph's values are not recorded. */
struct tensor_readers *readers_begin(struct planned_node *nodes, size_t count);

/* For every worker, at every node. */
void readers_enter_node(const struct ggml_worker *worker, struct node node);

/* What this worker has put off reading, if it has a tensor. Call the function after the barrier. */
extern THREAD_LOCAL struct output readers_put_off;
void readers_read_put_off(void);

void readers_end(struct tensor_readers *readers, bool is_complete);

#endif
