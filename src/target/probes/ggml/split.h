/* Records each run of nodes that is handed to a backend. */
#ifndef TARGET_PROBES_GGML_SPLIT_H
#define TARGET_PROBES_GGML_SPLIT_H

#include "target/probes/ggml/plan.h"

/* A scheduler's computation, as the hooks on its splits see it. */
struct computation {
    struct plan *plan; /* NULL when the eval callback records instead */
    int splits_seen;
    bool missed_nodes;
};

/* The one that this thread is in, or NULL. */
extern THREAD_LOCAL struct computation *this_computation;

/* Under --verify: whether this ggml's ops are known. If not, the graph is counted as unchecked. */
bool split_can_verify(struct ggml_graph *graph);

#endif
