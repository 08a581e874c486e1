/* The life of command pools and buffers. */
#include "target/probes/vulkan/commands.h"

struct command_pool {
    struct entry head;
    uint32_t family;
};

static void rewind_buffer(struct device *device, struct command_buffer *buffer)
{
    if (!buffer)
        return;
    submissions_release(device, buffer);
    while (buffer->blocks) {
        struct query_block *block = buffer->blocks;
        buffer->blocks = block->next;
        block->next = device->spare_blocks;
        device->spare_blocks = block;
    }
    buffer->count = 0;
}

static void remove_buffer(void *state, void *context)
{
    struct device *device = context;
    struct command_buffer *buffer = state;
    if (!buffer)
        return;
    rewind_buffer(device, buffer);
    free(buffer->commands);
    table_remove(&device->buffers, buffer->head.handle);
}

struct sweep {
    struct device *device;
    uint64_t pool;
    bool removes;
};

static void sweep_buffer(void *state, void *context)
{
    const struct sweep *sweep = context;
    struct command_buffer *buffer = state;
    if (buffer->pool == sweep->pool && sweep->removes)
        remove_buffer(buffer, sweep->device);
    else if (buffer->pool == sweep->pool)
        rewind_buffer(sweep->device, buffer);
}

static struct device *sweep_pool(VkDevice handle, VkCommandPool pool, bool removes)
{
    LOCKED();
    struct device *device = device_of(handle);
    table_each(&device->buffers, sweep_buffer, &(struct sweep){device, HANDLE(pool), removes});
    if (removes)
        table_remove(&device->pools, HANDLE(pool));
    return device;
}

void commands_forget(struct device *device)
{
    table_each(&device->buffers, remove_buffer, device);
    table_clear(&device->buffers);
    table_clear(&device->pools);
    for (struct query_block *next = NULL; device->spare_blocks; device->spare_blocks = next) {
        next = device->spare_blocks->next;
        device->DestroyQueryPool(device->handle, device->spare_blocks->pool, NULL);
        free(device->spare_blocks);
    }
}

static VkResult create_pool(VkDevice handle, const VkCommandPoolCreateInfo *info,
                            const VkAllocationCallbacks *allocator, VkCommandPool *made)
{
    struct device *device = device_of(handle);
    VkResult result = device->CreateCommandPool(handle, info, allocator, made);
    LOCKED();
    struct command_pool *pool = result == VK_SUCCESS && info->queueFamilyIndex < MAX_FAMILIES
                                    ? table_get(&device->pools, HANDLE(*made), sizeof *pool)
                                    : NULL;
    if (pool)
        pool->family = info->queueFamilyIndex;
    return result;
}

static void destroy_pool(VkDevice handle, VkCommandPool pool,
                         const VkAllocationCallbacks *allocator)
{
    sweep_pool(handle, pool, true)->DestroyCommandPool(handle, pool, allocator);
}

static VkResult reset_pool(VkDevice handle, VkCommandPool pool, VkCommandPoolResetFlags flags)
{
    return sweep_pool(handle, pool, false)->ResetCommandPool(handle, pool, flags);
}

static VkResult allocate_buffers(VkDevice handle, const VkCommandBufferAllocateInfo *info,
                                 VkCommandBuffer *made)
{
    struct device *device = device_of(handle);
    VkResult result = device->AllocateCommandBuffers(handle, info, made);
    LOCKED();
    const struct command_pool *pool = table_find(&device->pools, HANDLE(info->commandPool));
    for (uint32_t i = 0; pool && result == VK_SUCCESS && i < info->commandBufferCount; i++) {
        struct command_buffer *buffer =
            table_get(&device->buffers, HANDLE(made[i]), sizeof *buffer);
        if (buffer) {
            buffer->pool = pool->head.handle;
            buffer->family = &device->families[pool->family];
        }
    }
    return result;
}

static void free_buffers(VkDevice handle, VkCommandPool pool, uint32_t count,
                         const VkCommandBuffer *buffers)
{
    struct device *device = device_of(handle);
    for (uint32_t i = 0; i < count; i++) {
        LOCKED();
        remove_buffer(table_find(&device->buffers, HANDLE(buffers[i])), device);
    }
    device->FreeCommandBuffers(handle, pool, count, buffers);
}

static struct device *start_over(VkCommandBuffer handle)
{
    LOCKED();
    struct device *device = device_of(handle);
    rewind_buffer(device, table_find(&device->buffers, HANDLE(handle)));
    return device;
}

static VkResult begin_buffer(VkCommandBuffer handle, const VkCommandBufferBeginInfo *info)
{
    struct device *device = start_over(handle);
    {
        LOCKED();
        struct command_buffer *buffer = table_find(&device->buffers, HANDLE(handle));
        if (buffer)
            buffer->is_simultaneous = info->flags & VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT;
    }
    return device->BeginCommandBuffer(handle, info);
}

static VkResult reset_buffer(VkCommandBuffer handle, VkCommandBufferResetFlags flags)
{
    return start_over(handle)->ResetCommandBuffer(handle, flags);
}

const struct override buffer_overrides[] = {
    OVERRIDE(CreateCommandPool, create_pool),   OVERRIDE(DestroyCommandPool, destroy_pool),
    OVERRIDE(ResetCommandPool, reset_pool),     OVERRIDE(AllocateCommandBuffers, allocate_buffers),
    OVERRIDE(FreeCommandBuffers, free_buffers), OVERRIDE(BeginCommandBuffer, begin_buffer),
    OVERRIDE(ResetCommandBuffer, reset_buffer), {0},
};
