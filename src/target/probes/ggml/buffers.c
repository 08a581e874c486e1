/* Hooks ggml's backend buffers: under --heap or --gpu to record them, under --gpu for what is
 * copied in and out of a device's, and always for the mapped weights. */
#include "target/probes/ggml/cost.h"
#include "target/probes/ggml/paging.h"
#include "target/probes/ggml/plan.h"
#include "target/probes/interpose/hook.h"
#include "target/recorder/recorder.h"

enum {
    GGML_USAGE_COMPUTE = 2
};

static bool is_wanted(const void *real)
{
    return (recorder_session()->heap || recorder_session()->gpu) &&
           library_observes(&ggml_library, real);
}

static bool knows_devices(void)
{
    return ggml.backend_buffer_get_type && ggml.backend_buft_get_device && ggml.backend_dev_name;
}

/* NULL for the host's memory, also where a device has pinned it or the CPU has repacked it. */
static void *device_of(struct ggml_buffer *buffer)
{
    if (!buffer || !knows_devices() || ggml.backend_buffer_is_host(buffer))
        return NULL;
    void *device = ggml.backend_buft_get_device(ggml.backend_buffer_get_type(buffer));
    return device && split_kind_of(ggml.backend_dev_name(device)) == SPLIT_OPAQUE ? device : NULL;
}

static void record_buffer(struct ggml_buffer *buffer, size_t size)
{
    if (!buffer || size == 0)
        return;
    void *device = device_of(buffer);
    size_t free = 0;
    size_t total = 0;
    /* To ask would start a device, but the program has just been given this one's memory. */
    if (device && ggml.backend_dev_memory) {
        OWN_WORK();
        ggml.backend_dev_memory(device, &free, &total);
    }
    const char *name = device ? ggml.backend_dev_name(device) : knows_devices() ? "CPU" : "";
    EMIT(BUFFER, buffer, recorder_name(ggml.backend_buffer_name(buffer)), (uintptr_t)buffer, size,
         text_of(name), total ? (int64_t)free : UNKNOWN, total ? (int64_t)total : UNKNOWN);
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

/* For a backend that cannot queue a copy, ggml calls the function that waits for it. */
static THREAD_LOCAL bool in_transfer;

static void leave_transfer(const bool *unused)
{
    in_transfer = false;
}

static void transfer(struct hooked_call *call, const struct ggml_tensor *tensor, size_t size,
                     bool is_read)
{
    if (!SONDE_RECORDING() || !recorder_session()->gpu || in_transfer || !tensor || size == 0 ||
        !recorder_wants_detail() || !library_observes(&ggml_library, call->real))
        return;
    void *device = device_of(tensor_buffer(tensor));
    if (!device)
        return;
    __attribute__((cleanup(leave_transfer), unused)) const bool entered = in_transfer = true;
    uint32_t name = recorder_label(text_of(tensor_name(tensor)));
    uint64_t began = recorder_now();
    forward_call(call);
    uint64_t ended = recorder_now();
    recorder_emit_at(ended, EVENT_TRANSFER, name,
                     &(struct transfer_event){text_of(ggml.backend_dev_name(device)), is_read, size,
                                              (uint64_t)tensor_bytes(tensor), ended - began});
}

HOOK(ggml_backend_tensor_set, struct ggml_tensor *tensor, void *data, size_t offset, size_t size)
{
    transfer(call, tensor, size, false);
}

HOOK(ggml_backend_tensor_get, struct ggml_tensor *tensor, void *data, size_t offset, size_t size)
{
    transfer(call, tensor, size, true);
}

HOOK(ggml_backend_tensor_set_async, struct ggml_backend *backend, struct ggml_tensor *tensor,
     void *data, size_t offset, size_t size)
{
    transfer(call, tensor, size, false);
}

HOOK(ggml_backend_tensor_get_async, struct ggml_backend *backend, struct ggml_tensor *tensor,
     void *data, size_t offset, size_t size)
{
    transfer(call, tensor, size, true);
}
