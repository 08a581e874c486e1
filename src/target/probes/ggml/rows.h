/* Which token each row of a graph's tensors is.
 *
 * llama.cpp may cut a batch into several graphs, and sort its sequences as it does. A graph's own
 * token ids say which part it has. */
#ifndef TARGET_PROBES_GGML_ROWS_H
#define TARGET_PROBES_GGML_ROWS_H

#include "target/probes/ggml/ggml.h"
#include "target/recorder/values.h"

struct graph_rows {
    uint64_t pass;
    size_t count;
    struct token_row *tokens;
    size_t output_count; /* after the last layer's attention, a graph goes on with these alone */
    struct token_row *outputs;
};

/* Of the graph that this thread is computing; NULL if its values are not recorded. */
extern THREAD_LOCAL const struct graph_rows *this_rows;

/* `is_output` has one for each token of the batch, `stride` bytes apart. NULL ends the batch. */
void rows_begin_batch(const bool *is_output, size_t stride);

/* Outside any batch a tensor is one row, and the graphs are numbered as its positions. */
void rows_begin_graph(struct ggml_graph *graph);

#endif
