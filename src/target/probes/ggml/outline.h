/* What tells one graph from another, for those that are computed outside any pass. */
#ifndef TARGET_PROBES_GGML_OUTLINE_H
#define TARGET_PROBES_GGML_OUTLINE_H

#include "target/probes/ggml/ggml.h"

struct outline {
    uint32_t name; /* for the graph's stage */
    bool is_named; /* by the program */
    uint64_t structure;
    uint64_t nodes; /* 0 within a pass */
    int64_t output_shape[GGML_DIMENSIONS];
    char ops[512];
};

void outline_graph(struct outline *outline, struct ggml_graph *graph);

/* Last in the graph's stage, if it succeeded. */
void outline_record(const struct outline *outline, bool is_queued);

/* The program's name for the graph that this thread computes next, or 0. All graphs with its
 * structure will have it. */
void outline_name_next(uint32_t name);

#endif
