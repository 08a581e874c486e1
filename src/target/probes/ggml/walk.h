/* Follows a backend that queues a split's nodes on a device, so that each kernel gets its node. */
#ifndef TARGET_PROBES_GGML_WALK_H
#define TARGET_PROBES_GGML_WALK_H

#include "target/probes/ggml/plan.h"

bool walk_is_possible(const struct split *split);
void walk_begin(const struct split *split, struct planned_node *nodes);

/* Returns whether the split's kernels were given their nodes. */
bool walk_end(void);

#endif
