/* How long each of the CPU backend's workers works on a node, and how long it waits at barriers.
 *
 * The thread that computes a split is worker 0, and leads a group. The others find the group by the
 * split's first node. Each writes only a row of its own, and only before it enters a barrier, so
 * once the split's last barrier is behind the leader, all rows are complete and at rest. The leader
 * then records them: the other workers never touch the ring. */
#ifndef TARGET_PROBES_GGML_WORKER_TIMES_H
#define TARGET_PROBES_GGML_WORKER_TIMES_H

#include "target/probes/ggml/ggml.h"

struct worker_times;

/* NULL when too many splits are being computed at once. */
struct worker_times *workers_begin(const struct ggml_tensor *first, size_t nodes);

/* For every worker, at every node. Returns when this worker began it, or 0 if that is not known. */
uint64_t workers_enter_node(const struct ggml_worker *worker, const struct ggml_tensor *tensor);

/* Records the workers' times. `ticks` is when the last node ended. */
void workers_end(struct worker_times *group, uint64_t ticks);

#endif
