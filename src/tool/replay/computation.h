/* A case as a graph of ggml's, in a backend's memory. It lasts as long as the job. */
#ifndef TOOL_REPLAY_COMPUTATION_H
#define TOOL_REPLAY_COMPUTATION_H

#include "tool/replay/backend.h"
#include "tool/verify/case.h"

struct computation {
    const struct backend *backend;
    const struct op_case *op_case;
    struct ggml_tensor **tensors;
    struct ggml_graph *graph;
};

/* The case must fit its ops. Its graph then names this backend and its buffers, and gives the
 * bytes of the inputs as the case has them and of the results as the backend has. Fails if the
 * backend cannot compute it. */
struct computation *computation_of(const struct backend *backend, struct op_case *op_case);

/* Whether a value of a result is what it was before the first run. */
bool looks_unwritten(double seen);

/* Returns ggml's status. */
int computation_run(const struct computation *computation);

#endif
