/* The names of ggml's libraries, and of its backends and ONNX Runtime's. */
#ifndef TOOL_DIALECT_BACKENDS_H
#define TOOL_DIALECT_BACKENDS_H

#include <strings.h>

#include "core/common.h"

static inline bool library_is_ggml(struct text library)
{
    return text_equal(library, text_of("ggml"));
}

/* Anything but the CPU and its libraries. False if the backend is not known. */
static inline bool backend_is_device(struct text backend)
{
    return backend.size > 0 && strncasecmp(backend.bytes, "CPU", strlen("CPU")) != 0 &&
           strcasecmp(backend.bytes, "BLAS") != 0;
}

/* `runtime` is a model's. */
static inline bool is_onnx_runtime(struct text runtime)
{
    return text_equal(runtime, text_of("ONNX Runtime"));
}

#endif
