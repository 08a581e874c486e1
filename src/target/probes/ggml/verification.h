/* Under --verify, stops a scheduler where the verifier says, and hands it the bytes that it asks
 * for (core/verify/protocol.h). */
#ifndef TARGET_PROBES_GGML_VERIFICATION_H
#define TARGET_PROBES_GGML_VERIFICATION_H

#include "target/probes/ggml/ggml.h"

struct verification;

/* Puts its own eval callback in front of this one, which may be NULL. `*state` is NULL at first.
 * Returns false if the graph is not verified; else the caller restores the callback afterwards. */
bool verification_begin(struct verification **state, struct ggml_scheduler *scheduler,
                        struct ggml_graph *graph, ggml_callback *callback, void *user_data);

/* That callback. Where `scheduler` is NULL, the caller computes on the CPU and calls it itself. */
ggml_callback verification_observe;

void verification_end(struct verification *verification);

/* It may be NULL. */
void verification_free(struct verification *verification);

#endif
