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

static struct ggml_buffer *record_buffer(const void *real, struct ggml_buffer *buffer, size_t size)
{
    if (buffer && size > 0 && is_wanted(real))
        EMIT(BUFFER, buffer, recorder_name(ggml.backend_buffer_name(buffer)), (uintptr_t)buffer,
             size);
    return buffer;
}

static void record_use(struct ggml_buffer *buffer, const char *use)
{
    EMIT(BUFFER_USE, buffer_use, recorder_name(use), (uintptr_t)buffer);
}

HOOK(struct ggml_buffer *, ggml_backend_buft_alloc_buffer, void *kind, size_t size)
{
    __typeof__(&ggml_backend_buft_alloc_buffer) real = REAL(ggml_backend_buft_alloc_buffer);
    return record_buffer(real, real(kind, size), size);
}

HOOK(struct ggml_buffer *, ggml_backend_dev_buffer_from_host_ptr, void *device, void *memory,
     size_t size, size_t largest_tensor)
{
    __typeof__(&ggml_backend_dev_buffer_from_host_ptr) real =
        REAL(ggml_backend_dev_buffer_from_host_ptr);
    struct ggml_buffer *buffer = real(device, memory, size, largest_tensor);
    if (buffer && library_observes(&ggml_library, real))
        paging_add_buffer(buffer);
    return record_buffer(real, buffer, size);
}

HOOK(void, ggml_backend_buffer_set_usage, struct ggml_buffer *buffer, int usage)
{
    __typeof__(&ggml_backend_buffer_set_usage) real = REAL(ggml_backend_buffer_set_usage);
    real(buffer, usage);
    if ((usage == GGML_USAGE_WEIGHTS || usage == GGML_USAGE_COMPUTE) && is_wanted(real))
        record_use(buffer, usage == GGML_USAGE_WEIGHTS ? "weights" : "compute");
}

/* A cache's buffer has no usage, and is known by its first tensor. */
HOOK(int, ggml_backend_tensor_alloc, struct ggml_buffer *buffer, struct ggml_tensor *tensor,
     void *address)
{
    static THREAD_LOCAL const struct ggml_buffer *last_cache;
    __typeof__(&ggml_backend_tensor_alloc) real = REAL(ggml_backend_tensor_alloc);
    int status = real(buffer, tensor, address);
    if (status == GGML_SUCCESS)
        paging_add_weight(buffer, tensor);
    bool is_cache = is_wanted(real) && starts_with(tensor->name, "cache_") &&
                    ggml.backend_buffer_get_usage(buffer) != GGML_USAGE_COMPUTE;
    if (is_cache && buffer != last_cache)
        record_use(buffer, "KV cache");
    last_cache = is_cache ? buffer : NULL;
    return status;
}

HOOK(void, ggml_backend_buffer_free, struct ggml_buffer *buffer)
{
    __typeof__(&ggml_backend_buffer_free) real = REAL(ggml_backend_buffer_free);
    paging_remove_buffer(buffer);
    if (buffer && is_wanted(real))
        EMIT(BUFFER_END, buffer_end, 0, (uintptr_t)buffer);
    real(buffer);
}
