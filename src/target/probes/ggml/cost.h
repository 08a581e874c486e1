/* The arithmetic and the memory traffic that a node's shapes imply. */
#ifndef TARGET_PROBES_GGML_COST_H
#define TARGET_PROBES_GGML_COST_H

#include "target/probes/ggml/ggml.h"

struct cost {
    int64_t flops; /* UNKNOWN for an op that has no rule */
    int64_t bytes; /* each input read once and the output written once, whatever the caches do */
};

/* 0 for NULL. */
int64_t tensor_bytes(const struct ggml_tensor *tensor);

struct cost cost_of(const struct ggml_tensor *node);

/* Of a MUL_MAT_ID whose tokens have chosen so many different experts. */
struct cost cost_of_routed(const struct ggml_tensor *node, int64_t experts_used);

/* Of nodes that run as one, so that what one hands to another never reaches memory. */
struct cost cost_of_fused(const struct ggml_tensor *const *nodes, size_t count);

#endif
