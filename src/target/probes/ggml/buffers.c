/* Hooks ggml's backend buffers: under --heap to record them, and always for the mapped weights. */
#include "target/probes/ggml/ggml.h"
#include "target/probes/ggml/paging.h"
#include "target/probes/interpose/hook.h"
#include "target/recorder/recorder.h"

enum {
    GGML_USAGE_COMPUTE = 2
};

static bool is_wanted(const void *real)
{
    return recorder_session()->heap && library_observes(&ggml_library, real);
}

static void record_buffer(struct ggml_buffer *buffer, size_t size)
{
    if (buffer && size > 0)
        EMIT(BUFFER, buffer, recorder_name(ggml.backend_buffer_name(buffer)), (uintptr_t)buffer,
             size);
}

static void record_use(struct ggml_buffer *buffer, const char *use)
{
    EMIT(BUFFER_USE, buffer_use, recorder_name(use), (uintptr_t)buffer);
}

HOOK(ggml_backend_buft_alloc_buffer, void *kind, size_t size)
{
    if (is_wanted(call->real))
        record_buffer(forward_call(call).pointer, size);
}

HOOK(ggml_backend_dev_buffer_from_host_ptr, void *device, void *memory, size_t size)
{
    if (!library_observes(&ggml_library, call->real))
        return;
    struct ggml_buffer *buffer = forward_call(call).pointer;
    if (buffer)
        paging_add_buffer(buffer);
    if (is_wanted(call->real))
        record_buffer(buffer, size);
}

HOOK(ggml_backend_buffer_set_usage, struct ggml_buffer *buffer, int usage)
{
    if ((usage == GGML_USAGE_WEIGHTS || usage == GGML_USAGE_COMPUTE) && is_wanted(call->real))
        record_use(buffer, usage == GGML_USAGE_WEIGHTS ? "weights" : "compute");
}

/* A cache's buffer has no usage, and is known by its first tensor. */
HOOK(ggml_backend_tensor_alloc, struct ggml_buffer *buffer, struct ggml_tensor *tensor)
{
    static THREAD_LOCAL const struct ggml_buffer *last_cache;
    if (!library_observes(&ggml_library, call->real))
        return;
    if (forward_call(call).integer == GGML_SUCCESS)
        paging_add_weight(buffer, tensor);
    bool is_cache = is_wanted(call->real) && starts_with(tensor_name(tensor), "cache_") &&
                    ggml.backend_buffer_get_usage(buffer) != GGML_USAGE_COMPUTE;
    if (is_cache && buffer != last_cache)
        record_use(buffer, "KV cache");
    last_cache = is_cache ? buffer : NULL;
}

HOOK(ggml_backend_buffer_free, struct ggml_buffer *buffer)
{
    paging_remove_buffer(buffer);
    if (buffer && is_wanted(call->real))
        EMIT(BUFFER_END, buffer_end, 0, (uintptr_t)buffer);
}
