/* Which experts a mixture's tokens are sent to. */
#ifndef TARGET_PROBES_GGML_EXPERTS_H
#define TARGET_PROBES_GGML_EXPERTS_H

#include "target/probes/ggml/ggml.h"

enum routing {
    ROUTING_NONE,
    ROUTING_FOLLOWED, /* a product with the chosen experts' weights */
    ROUTING_COUNTED   /* the one of those in each layer that stands for all */
};

enum routing routing_of(const struct ggml_tensor *node);

/* In place of node_tell_shape(), once the node's inputs have been computed. */
void experts_tell(const struct ggml_tensor *node, uint32_t id, enum routing routing);

#endif
