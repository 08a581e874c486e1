/* Notes each dispatch and copy as it is recorded, and brackets it with timestamps.
 *
 * Both are taken when all earlier work has finished. So times never overlap and add up to the time
 * that the queue was busy, but of two dispatches that run at once, the second gets only the part
 * that sticks out. */
#include "target/probes/vulkan/commands.h"
#include "target/probes/interpose/registry.h"

/* NULL where the queue cannot take timestamps, or out of memory. */
static struct query_block *block_with_room(struct device *device, struct command_buffer *buffer,
                                           VkCommandBuffer handle)
{
    if (buffer->blocks && buffer->blocks->used < BLOCK_QUERIES)
        return buffer->blocks;
    if (buffer->family->timestampValidBits == 0 ||
        !(resets_queries(buffer) || (device->resets_on_host && !buffer->is_simultaneous)))
        return NULL;
    static const VkQueryPoolCreateInfo info = {.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                               .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                               .queryCount = BLOCK_QUERIES};
    struct query_block *block = device->spare_blocks;
    if (block) {
        device->spare_blocks = block->next;
    } else if (!(block = malloc(sizeof *block)) ||
               device->CreateQueryPool(device->handle, &info, NULL, &block->pool) != VK_SUCCESS) {
        free(block);
        return NULL;
    }
    *block = (struct query_block){buffer->blocks, block->pool, 0};
    if (resets_queries(buffer))
        device->CmdResetQueryPool(handle, block->pool, 0, BLOCK_QUERIES);
    return buffer->blocks = block;
}

/* From before a command to after it. */
struct bracket {
    struct device *device;
    VkCommandBuffer handle;
    VkQueryPool pool; /* or none */
    uint32_t query;
};

static void stamp(const struct bracket *bracket, uint32_t which)
{
    if (bracket->pool)
        bracket->device->CmdWriteTimestamp(bracket->handle, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT,
                                           bracket->pool, bracket->query + which);
}

static void close_bracket(const struct bracket *bracket)
{
    stamp(bracket, 1);
}

/* A dispatch's grid is given in workgroups. */
static struct bracket open_bracket(VkCommandBuffer handle, sonde_device_work work)
{
    LOCKED();
    struct bracket bracket = {device_of(handle), handle};
    struct command_buffer *buffer = table_find(&bracket.device->buffers, HANDLE(handle));
    if (!buffer || !SONDE_RECORDING() ||
        !RESERVE(buffer->commands, buffer->capacity, buffer->count + 1))
        return bracket;
    struct query_block *block = block_with_room(bracket.device, buffer, handle);
    bool is_kernel = work.kind == SONDE_WORK_KERNEL;
    work.size = sizeof work;
    work.agent = bracket.device->agent;
    work.name = is_kernel ? buffer->pipeline_name : work.name;
    for (size_t i = 0; is_kernel && i < 3; i++) {
        work.workgroup[i] = buffer->workgroup[i];
        work.grid[i] *= buffer->workgroup[i];
    }
    buffer->commands[buffer->count++] = (struct command){
        work, is_kernel && block ? recorder_claim_node() : UNKNOWN, block, block ? block->used : 0};
    if (block) {
        bracket.pool = block->pool;
        bracket.query = block->used;
        block->used += 2;
    }
    stamp(&bracket, 0);
    return bracket;
}

/* Declares `timed`, which ends with the scope. */
#define TIMED(handle, ...)                                               \
    __attribute__((cleanup(close_bracket))) const struct bracket timed = \
        open_bracket(handle, (sonde_device_work){__VA_ARGS__})

static void bind_pipeline(VkCommandBuffer handle, VkPipelineBindPoint point, VkPipeline bound)
{
    struct device *device = device_of(handle);
    if (point == VK_PIPELINE_BIND_POINT_COMPUTE) {
        static const struct pipeline unknown;
        LOCKED();
        struct command_buffer *buffer = table_find(&device->buffers, HANDLE(handle));
        const struct pipeline *pipeline = table_find(&device->pipelines, HANDLE(bound));
        pipeline = pipeline ? pipeline : &unknown;
        if (buffer) {
            buffer->pipeline_name = pipeline->name;
            memcpy(buffer->workgroup, pipeline->workgroup, sizeof buffer->workgroup);
        }
    }
    device->CmdBindPipeline(handle, point, bound);
}

static void dispatch(VkCommandBuffer handle, uint32_t x, uint32_t y, uint32_t z)
{
    TIMED(handle, .kind = SONDE_WORK_KERNEL, .grid = {x, y, z});
    timed.device->CmdDispatch(handle, x, y, z);
}

static void dispatch_base(VkCommandBuffer handle, uint32_t base_x, uint32_t base_y, uint32_t base_z,
                          uint32_t x, uint32_t y, uint32_t z)
{
    TIMED(handle, .kind = SONDE_WORK_KERNEL, .grid = {x, y, z});
    timed.device->CmdDispatchBase(handle, base_x, base_y, base_z, x, y, z);
}

static void dispatch_indirect(VkCommandBuffer handle, VkBuffer buffer, VkDeviceSize offset)
{
    TIMED(handle, .kind = SONDE_WORK_KERNEL);
    timed.device->CmdDispatchIndirect(handle, buffer, offset);
}

static void copy_buffer(VkCommandBuffer handle, VkBuffer from, VkBuffer to, uint32_t count,
                        const VkBufferCopy *regions)
{
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < count; i++)
        bytes += regions[i].size;
    TIMED(handle, .kind = SONDE_WORK_COPY, .name = "vkCmdCopyBuffer", .bytes = bytes);
    timed.device->CmdCopyBuffer(handle, from, to, count, regions);
}

static void copy_buffer2(VkCommandBuffer handle, const VkCopyBufferInfo2 *info)
{
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < info->regionCount; i++)
        bytes += info->pRegions[i].size;
    TIMED(handle, .kind = SONDE_WORK_COPY, .name = "vkCmdCopyBuffer", .bytes = bytes);
    timed.device->CmdCopyBuffer2(handle, info);
}

static void fill_buffer(VkCommandBuffer handle, VkBuffer buffer, VkDeviceSize offset,
                        VkDeviceSize size, uint32_t value)
{
    TIMED(handle, .kind = SONDE_WORK_COPY, .name = "vkCmdFillBuffer",
          .bytes = size == VK_WHOLE_SIZE ? 0 : size);
    timed.device->CmdFillBuffer(handle, buffer, offset, size, value);
}

static void update_buffer(VkCommandBuffer handle, VkBuffer buffer, VkDeviceSize offset,
                          VkDeviceSize size, const void *data)
{
    TIMED(handle, .kind = SONDE_WORK_COPY, .name = "vkCmdUpdateBuffer", .bytes = size);
    timed.device->CmdUpdateBuffer(handle, buffer, offset, size, data);
}

/* The primary buffer takes on the others' commands. One that may run twice writes its timestamps
 * twice, so those are not used. */
static void execute_commands(VkCommandBuffer handle, uint32_t count, const VkCommandBuffer *others)
{
    struct device *device = device_of(handle);
    for (uint32_t i = 0; i < count; i++) {
        LOCKED();
        struct command_buffer *buffer = table_find(&device->buffers, HANDLE(handle));
        const struct command_buffer *other = table_find(&device->buffers, HANDLE(others[i]));
        if (!buffer || !other ||
            !RESERVE(buffer->commands, buffer->capacity, buffer->count + other->count))
            continue;
        for (size_t k = 0; k < other->count; k++) {
            struct command *command = &buffer->commands[buffer->count++];
            *command = other->commands[k];
            command->block = other->is_simultaneous ? NULL : command->block;
        }
    }
    device->CmdExecuteCommands(handle, count, others);
}

const struct override command_overrides[] = {
    OVERRIDE(CmdBindPipeline, bind_pipeline),
    OVERRIDE(CmdDispatch, dispatch),
    OVERRIDE(CmdDispatchBase, dispatch_base),
    OVERRIDE(CmdDispatchIndirect, dispatch_indirect),
    OVERRIDE(CmdCopyBuffer, copy_buffer),
    OVERRIDE(CmdCopyBuffer2, copy_buffer2),
    OVERRIDE(CmdFillBuffer, fill_buffer),
    OVERRIDE(CmdUpdateBuffer, update_buffer),
    OVERRIDE(CmdExecuteCommands, execute_commands),
    {0},
};
