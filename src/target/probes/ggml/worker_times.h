/* How long each of the CPU backend's workers works on a node, and how long it waits at barriers.
 *
 * The thread that computes a split is worker 0, and leads a group. The others find the group by the
 * split's first node. Each writes only a row of its own, and only before it enters a barrier, so
 * once the split's last barrier is behind the leader, all rows are complete and at rest. The leader
 * then records them: the other workers never touch the ring.
 *
 * That is done in a sample of the passes. In the others there is no group: the leader adds up its
 * own wait, which still shows when another worker held a token up, and the others do nothing. */
#ifndef TARGET_PROBES_GGML_WORKER_TIMES_H
#define TARGET_PROBES_GGML_WORKER_TIMES_H

#include "core/ring/clock.h"
#include "target/probes/ggml/ggml.h"

struct worker_times;

/* A worker's own, in ticks. */
struct barrier_times {
    uint64_t arrived;  /* at the latest barrier; 0 before the first */
    uint64_t released; /* from it */
    uint64_t wait;     /* in the present node; without a group, in the split */
    enum clock_source clock;
    bool is_summed; /* it leads, without a group */
};

extern THREAD_LOCAL struct barrier_times barrier_times;

/* Splits whose barriers are timed or lead to values being read, in all threads. ggml orders the
 * leader's change before the workers' reads. While it is 0, barriers pass straight on. */
extern atomic_int barriers_watched;

/* NULL when too many splits are being computed at once. */
struct worker_times *workers_begin(const struct ggml_tensor *first, size_t nodes);

/* For every worker, at every node. Returns when this worker began it, or 0 if that is not known. */
uint64_t workers_enter_node(const struct ggml_worker *worker, const struct ggml_tensor *tensor);

/* Records the times of `workers`, if they are several. `ticks` is when the last node ended. */
void workers_end(struct worker_times *group, int workers, uint64_t ticks);

/* For a leader without a group, before its first barrier. */
void leader_begin(void);

/* When it began the node that it enters, or 0. */
INLINED uint64_t leader_released(void)
{
    return barrier_times.is_summed ? barrier_times.released : 0;
}

/* Once that has been used, since a build may hide some of its barriers. */
INLINED void leader_forget_release(void)
{
    if (barrier_times.is_summed)
        barrier_times.released = 0;
}

/* Records how many workers there were, and the leader's wait if it was added up. */
void leader_end(int workers, uint64_t ticks);

#endif
