/* The arithmetic and the memory traffic that an ONNX node's shapes imply, and its weight. */
#ifndef TARGET_PROBES_ONNX_COST_H
#define TARGET_PROBES_ONNX_COST_H

#include "target/probes/onnx/profile.h"

/* Each figure may be UNKNOWN. */
struct cost {
    int64_t flops;
    int64_t bytes; /* each input read once and the output written once, whatever the caches do */
    struct operand weight; /* of a product or a convolution; else its rank is 0 */
    int64_t weight_bytes;
};

struct cost cost_of(const struct node_facts *node);

#endif
