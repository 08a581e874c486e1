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

/* The probe needs this one, which few programs call. So it is gone if the linker drops such. */
#define LLAMA_RARE_FUNCTION "llama_model_n_params"

/* Each of the CPU's workers runs this loop over the nodes, with a barrier after each. */
#define GGML_WORKER_LOOP "ggml_graph_compute_thread"
#define GGML_BARRIER "ggml_barrier"
#define OPENMP_BARRIER "GOMP_barrier"

/* The scheduler hands each split to this function, which passes it on to the backend's own. */
#define GGML_SPLIT_FUNCTION "ggml_backend_graph_compute_async"

/* Such as ggml_backend_cuda_graph_compute. C++ puts the types of its arguments in its name. */
static inline bool is_backends_split_function(const char *name)
{
    return starts_with(name, "_ZL") && strstr(name, "ggml_backend_") &&
           ends_with(text_of(name), "_graph_computeP12ggml_backendP11ggml_cgraph");
}

static inline bool is_runtime_function(const char *name)
{
    static const char *const prefixes[] = {GGML_PREFIX, "gguf_",    "llama_",
                                           "mtmd_",     "whisper_", "new_sd_ctx"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        if (starts_with(name, prefixes[i]))
            return true;
    }
    return false;
}

#endif
