/* Tells masks, attention's scores and a sampler's work from a model's activations. */
#ifndef TARGET_PROBES_GGML_CONTENTS_H
#define TARGET_PROBES_GGML_CONTENTS_H

#include "target/probes/ggml/graph.h"

/* Sets each node's flags, and what it holds. The tokens must have been found. */
void find_contents(struct graph *graph);

#endif
