/* What a language model's graph shows of the batch that it is about to compute. */
#ifndef TARGET_PROBES_OLLAMA_SIGHTING_H
#define TARGET_PROBES_OLLAMA_SIGHTING_H

#include "target/probes/ggml/ggml.h"

/* Any of the tensors may be NULL. The inputs lie in the host's memory, and the graph may write over
 * them. */
struct sighting {
    size_t count;                        /* of its rows: tokens, or the embeddings of an image */
    const struct ggml_tensor *embedding; /* the weight */
    const struct ggml_tensor *tokens;
    const struct ggml_tensor *positions;
    const struct ggml_tensor *outputs; /* the rows that get logits; without it, all do */
    const struct ggml_tensor *logits;
    bool has_first_layer;
    bool shifts_cache; /* it only turns the cached keys to other positions */

    /* Of the first layer that has a KV cache. */
    const struct ggml_tensor *store; /* the node that writes each row's key to a cell */
    const struct ggml_tensor *mask;  /* which cells each row attends to */
    int64_t first_cell;              /* of the mask */
    int64_t most_cells;              /* of any layer */
};

/* `vocabulary` is 0 until an earlier graph has shown it. */
struct sighting sighting_of(struct ggml_graph *graph, int64_t vocabulary);

/* An item of a list of 32-bit or 64-bit integers. */
int64_t integer_at(const struct ggml_tensor *list, size_t index);

/* These two need a store. */
int64_t sighting_cell(const struct sighting *seen, size_t row);
bool sighting_attends(const struct sighting *seen, size_t row, int64_t cell);

#endif
