/* Describes a graph's tensors for the verifier. */
#ifndef TARGET_PROBES_GGML_DESCRIPTION_H
#define TARGET_PROBES_GGML_DESCRIPTION_H

#include "core/verify/protocol.h"
#include "target/probes/ggml/ggml.h"

struct description {
    struct ggml_tensor **originals; /* the nodes, and then all else that they read */
    struct tensor *tensors;
    size_t count;
    size_t node_count;
    bool has_changed;

    size_t original_capacity;
    size_t tensor_capacity;
    int32_t *slots; /* a hash table of indexes, from 1 */
    size_t slot_capacity;
};

/* After the scheduler has split the graph. False if it is too large. */
bool description_update(struct description *description, struct ggml_scheduler *scheduler,
                        struct ggml_graph *graph);

void description_free(struct description *description);

#endif
