/* What the body of an OTLP/HTTP response says. */
#ifndef TOOL_EXPORT_OTLP_ANSWER_H
#define TOOL_EXPORT_OTLP_ANSWER_H

#include "core/common.h"

struct answer {
    bool is_readable; /* as the Protobuf message that was expected */
    uint64_t rejected;
    struct text message; /* points into the body */
};

/* An Export…ServiceResponse, for spans or for metrics. */
struct answer answer_to_success(struct text body);

/* A google.rpc.Status. */
struct answer answer_to_failure(struct text body);

#endif
