/* How long each of the CPU backend's workers works on a node, and how long it waits at barriers.
 *
 * The thread that computes a split is worker 0, and leads a team. The others find the team by the
 * split's first node. Each writes only a row of its own, and only before it enters a barrier, so
 * once the split's last barrier is behind the leader, all rows are complete and at rest. The leader
 * then records them: the other workers never touch the ring. */
#ifndef TARGET_PROBES_GGML_WORKER_TIMES_H
#define TARGET_PROBES_GGML_WORKER_TIMES_H

#include "target/probes/ggml/ggml.h"

struct team;

/* NULL when too many splits are being computed at once. */
struct team *team_begin(const struct ggml_tensor *first, size_t nodes);

/* For every worker, at every node. Returns when this worker began it, or 0 if that is not known. */
uint64_t team_enter_node(const struct ggml_worker *worker, const struct ggml_tensor *tensor);

/* Records the workers' times. `ticks` is when the last node ended. */
void team_end(struct team *team, uint64_t ticks);

#endif
