/* Follows a backend that queues a split's nodes on a device, so that each kernel gets its node. */
#ifndef TARGET_PROBES_GGML_WALK_H
#define TARGET_PROBES_GGML_WALK_H

#include "target/probes/ggml/plan.h"

bool walk_is_possible(const char *backend);

/* Returns whether a walk has begun. `split` and `nodes` are NULL in a pass whose nodes are not
 * recorded. CUDA is followed then too, since a later pass may replay what this one captures. */
bool walk_begin(const char *backend, struct ggml_graph *graph, const struct split *split,
                struct planned_node *nodes);

/* Returns whether the split's kernels were given their nodes. */
bool walk_end(void);

#endif
