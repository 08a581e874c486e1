/* How ggml and the runtimes on it show in a program's file. */
#ifndef TOOL_DIALECT_RUNTIME_SYMBOLS_H
#define TOOL_DIALECT_RUNTIME_SYMBOLS_H

#include "core/common.h"

#define GGML_PREFIX "ggml_"

/* A message of ggml's core, which stripping leaves in place. */
#define GGML_TELLTALE "not enough space in the context's memory pool"

/* With each of these, a file holds that part of a runtime. */
#define GGML_CORE_FUNCTION "ggml_init"
#define LLAMA_FUNCTION "llama_decode"
#define WHISPER_FUNCTION "whisper_full_with_state"

/* Each of the CPU's workers runs this loop over the nodes, with a barrier after each. */
#define GGML_WORKER_LOOP "ggml_graph_compute_thread"
#define GGML_BARRIER "ggml_barrier"
#define OPENMP_BARRIER "GOMP_barrier"

static inline bool is_runtime_function(const char *name)
{
    static const char *const prefixes[] = {GGML_PREFIX, "gguf_", "llama_", "mtmd_", "whisper_"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        if (starts_with(name, prefixes[i]))
            return true;
    }
    return false;
}

#endif
