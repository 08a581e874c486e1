/* Describes graph nodes: once what they are, and their shapes whenever those change. */
#ifndef TARGET_PROBES_GGML_NODE_H
#define TARGET_PROBES_GGML_NODE_H

#include "target/probes/ggml/ggml.h"

enum {
    MOST_FUSED = 32 /* that are described. ggml's longest fusions have under 20 nodes. */
};

/* A node, or several that the backend computes as one. */
struct node {
    const struct ggml_tensor *tensor;
    const struct ggml_tensor *fused;          /* the node after it, or NULL */
    const struct ggml_tensor *const *further; /* any more, up to a NULL; or NULL */
};

/* The first source that is a weight, or NULL. */
const struct ggml_tensor *weight_of(const struct ggml_tensor *node);

/* Returns the node's id. `*layer` is the layer of the node before, which a node without a name
 * takes for its own, and is set to this node's. */
uint32_t node_define(struct node node, const char *backend, int64_t *layer);

/* A hash of all that node_define() goes by in the tensor, at a tenth of its cost. */
uint64_t node_fingerprint(const struct ggml_tensor *tensor);

/* Records the node's shapes, unless they are what this thread last recorded for `id`. */
void node_tell_shape(struct node node, uint32_t id);

/* The same for a product that reads so many of its experts, which may be UNKNOWN. */
void node_tell_routed_shape(const struct ggml_tensor *node, uint32_t id, int64_t experts_used);

/* While this stays the same, node_tell_shape() would repeat its earlier silences. Never 0. */
uint64_t node_shapes_version(void);

/* A norm without a name has the layer of the weight that scales it next. Else `previous`. */
int64_t layer_of_norm(const struct ggml_tensor *node, const struct ggml_tensor *next,
                      int64_t previous);

#endif
