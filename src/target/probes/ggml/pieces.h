/* Under --verify, computes a graph that has no scheduler in pieces, as a scheduler would for its
 * eval callback. */
#ifndef TARGET_PROBES_GGML_PIECES_H
#define TARGET_PROBES_GGML_PIECES_H

#include "target/probes/ggml/ggml.h"
#include "target/probes/interpose/forward.h"

/* Computes the graph that is the call's first argument, and returns its status. */
typedef int piece_computer(struct hooked_call *call, struct ggml_graph *piece);

/* Returns false, and computes nothing, if the graph is not verified. */
bool pieces_compute(struct hooked_call *call, struct ggml_graph *graph, piece_computer *compute,
                    int *status);

#endif
