/* Which token each row of a graph's tensors is.
 *
 * llama.cpp may cut a batch into several graphs, and sort its sequences as it does. It has few ways
 * of doing so, and a graph's own token ids say which it took. */
#ifndef TARGET_PROBES_GGML_ROWS_H
#define TARGET_PROBES_GGML_ROWS_H

#include "target/probes/ggml/graph.h"
#include "target/recorder/values.h"

struct graph_rows {
    struct graph *graph;
    uint64_t pass;
    bool is_in_batch;
    bool tells_inputs;
    const struct token_row *tokens[MAX_TOKEN_SETS]; /* by token set; NULL where they are unknown */
};

/* Of the graph that this thread is computing; NULL if its values are not recorded. */
extern THREAD_LOCAL const struct graph_rows *this_rows;

/* `sequences` has one for each token of the batch, `stride` bytes apart. NULL ends the batch. */
void rows_begin_batch(const int32_t *sequences, size_t stride);

/* Sets this_rows. `graph` is to describe `source`; with NULL it is described anew. */
void rows_begin_graph(struct graph *graph, struct ggml_graph *source);

#endif
