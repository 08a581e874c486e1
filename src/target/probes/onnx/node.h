/* Describes ONNX Runtime's nodes to the trace. */
#ifndef TARGET_PROBES_ONNX_NODE_H
#define TARGET_PROBES_ONNX_NODE_H

#include "target/probes/onnx/profile.h"

/* What a session has beside the CPU's provider. The Python package has the same numbers. */
enum device {
    DEVICE_NONE,
    DEVICE_AWAITED,
    DEVICE_QUEUED /* its nodes end when it has been given their work */
};

/* Records that it began, and its shapes if they are news. */
void node_begin(uint64_t ticks, struct text name, const struct node_facts *facts,
                enum device device);

#endif
