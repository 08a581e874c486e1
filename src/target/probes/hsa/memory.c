/* Records allocations, frees and copies. */
#include "target/probes/hsa/hsa.h"

static const char *space_of(info_getter *get_info, uint64_t pool)
{
    int segment = -1;
    uint32_t flags = 0;
    if (get_info(pool, POOL_SEGMENT, &segment) != 0 || segment != SEGMENT_GLOBAL)
        return "other";
    get_info(pool, POOL_FLAGS, &flags);
    return flags & FLAG_KERNARG        ? "kernarg"
           : flags & FLAG_FINE_GRAINED ? "fine-grained"
                                       : "coarse-grained";
}

static status record_allocation(status error, const char *space, size_t size, void **pointer)
{
    gpu_allocated(hsa_runtime, space, size, error ? 0 : HANDLE(*pointer),
                  error_of(error, (char[64]){0}));
    return error;
}

static status memory_allocate(uint64_t region, size_t size, void **pointer)
{
    status error = hsa.memory_allocate(region, size, pointer);
    return record_allocation(error, space_of(hsa.region_get_info, region), size, pointer);
}

static status pool_allocate(uint64_t pool, size_t size, uint32_t flags, void **pointer)
{
    status error = hsa.pool_allocate(pool, size, flags, pointer);
    return record_allocation(error, space_of(hsa.pool_get_info, pool), size, pointer);
}

static status free_with(status (*real)(void *), void *pointer)
{
    bool was_live = gpu_freed(hsa_runtime, HANDLE(pointer), NULL);
    status error = real(pointer);
    if (error && !was_live)
        gpu_freed(hsa_runtime, HANDLE(pointer), error_of(error, (char[64]){0}));
    return error;
}

static status memory_free(void *pointer)
{
    return free_with(hsa.memory_free, pointer);
}

static status pool_free(void *pointer)
{
    return free_with(hsa.pool_free, pointer);
}

/* It returns when the copy is done, and the device gives no times for it. */
static status memory_copy(void *to, const void *from, size_t size)
{
    uint64_t since = sonde_device_now();
    status error = hsa.memory_copy(to, from, size);
    if (!error)
        gpu_waited(hsa_runtime, "hsa_memory_copy", since);
    return error;
}

static uint64_t begin_copy(uint64_t to_agent, uint64_t from_agent, size_t size, uint64_t signal)
{
    static const char *const directions[2][2] = {{"host to host", "host to device"},
                                                 {"device to host", "device to device"}};
    if (size == 0 || !is_signal(signal, NULL))
        return 0;
    bool is_from_gpu = agent_kind(from_agent) == SONDE_AGENT_GPU;
    sonde_device_work work = {
        .size = sizeof work,
        .kind = SONDE_WORK_COPY,
        .flags = SONDE_WORK_ANY_COUNT, /* the runtime may yet refuse it */
        .name = directions[is_from_gpu][agent_kind(to_agent) == SONDE_AGENT_GPU],
        .agent = is_from_gpu ? from_agent : to_agent,
        .bytes = size,
    };
    return completion_begin(&work, 0, signal);
}

static status end_copy(status error, uint64_t own)
{
    if (error && own)
        completion_cancel(own);
    return error;
}

static status async_copy(void *to, uint64_t to_agent, const void *from, uint64_t from_agent,
                         size_t size, uint32_t count, const uint64_t *dependencies, uint64_t signal)
{
    uint64_t own = begin_copy(to_agent, from_agent, size, signal);
    return end_copy(hsa.async_copy(to, to_agent, from, from_agent, size, count, dependencies,
                                   own ? own : signal),
                    own);
}

static status async_copy_on_engine(void *to, uint64_t to_agent, const void *from,
                                   uint64_t from_agent, size_t size, uint32_t count,
                                   const uint64_t *dependencies, uint64_t signal, int engine,
                                   bool forces_engine)
{
    uint64_t own = begin_copy(to_agent, from_agent, size, signal);
    return end_copy(hsa.async_copy_on_engine(to, to_agent, from, from_agent, size, count,
                                             dependencies, own ? own : signal, engine,
                                             forces_engine),
                    own);
}

/* The program may turn profiling on, but not off. */
static status profile_copies(bool enable)
{
    return hsa.profile_copies(true);
}

void wrap_memory(struct hsa_functions *wrappers)
{
    wrappers->memory_allocate = memory_allocate;
    wrappers->pool_allocate = pool_allocate;
    wrappers->memory_free = memory_free;
    wrappers->pool_free = pool_free;
    wrappers->memory_copy = memory_copy;
    wrappers->async_copy = async_copy;
    wrappers->async_copy_on_engine = async_copy_on_engine;
    wrappers->profile_copies = profile_copies;
}
