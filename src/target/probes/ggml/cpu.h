/* Times the nodes of a CPU split from inside the backend, which leaves its fusions on. */
#ifndef TARGET_PROBES_GGML_CPU_H
#define TARGET_PROBES_GGML_CPU_H

#include "target/probes/ggml/plan.h"

/* Call both on the thread that computes the split. */
void cpu_begin(struct split *split, struct planned_node *nodes);

/* Returns whether the hooks saw every node of the plan, in order. */
bool cpu_end(void);

#endif
