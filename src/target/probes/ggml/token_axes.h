/* Finds where the tokens lie in each of a graph's tensors.
 *
 * A shape cannot tell: there may be as many heads or experts as tokens. So the tokens are followed
 * from the embedding, through each view and op. Where they cannot be, a tensor is no token's. */
#ifndef TARGET_PROBES_GGML_TOKEN_AXES_H
#define TARGET_PROBES_GGML_TOKEN_AXES_H

#include "target/probes/ggml/graph.h"

/* Sets the graph's token sets, ids and sequences, and each node's token set and layout. */
void find_token_axes(struct graph *graph);

#endif
