/* Records work as it is submitted, and its times once it is known to be done.
 *
 * The layer never waits. Each submission has a fence, the program's or else one of the layer's, and
 * the fences are looked at whenever the program waits or polls, or has submitted much. */
#include "target/probes/interpose/registry.h"
#include "target/probes/vulkan/commands.h"

enum {
    CALIBRATION_PERIOD_NS = 50000000,
    MOST_UNSETTLED = 64
};

/* One command buffer's part of a submission. */
struct submission {
    struct submission *next;
    struct command_buffer *buffer;
    VkFence fence;
    bool owns_fence; /* only the last part does */
    bool is_timed;
    uint64_t queue;
    uint64_t first_correlation;
    uint64_t time_ns;
};

static uint64_t ticks_in_ns(const struct device *device, uint64_t ticks)
{
    return (uint64_t)((unsigned __int128)ticks * (uint64_t)(device->tick_ns * 0x1p32) >> 32);
}

static void calibrate(struct device *device)
{
    static const VkCalibratedTimestampInfoEXT info = {
        VK_STRUCTURE_TYPE_CALIBRATED_TIMESTAMP_INFO_EXT, NULL, VK_TIME_DOMAIN_DEVICE_EXT};
    if (!device->is_calibrated ||
        sonde_device_now() - device->calibrated_ns < CALIBRATION_PERIOD_NS)
        return;
    for (int i = offset_observations_due(&device->offset); i > 0; i--) {
        uint64_t ticks = 0;
        uint64_t deviation = 0;
        uint64_t before = sonde_device_now();
        VkResult result =
            device->GetCalibratedTimestampsEXT(device->handle, 1, &info, &ticks, &deviation);
        device->calibrated_ns = sonde_device_now();
        if (result == VK_SUCCESS)
            offset_observe(&device->offset, before, ticks_in_ns(device, ticks),
                           device->calibrated_ns);
    }
}

static void record_times(struct device *device, const struct submission *submission)
{
    const struct command_buffer *buffer = submission->buffer;
    const struct query_block *loaded = NULL;
    uint64_t ticks[BLOCK_QUERIES];
    bool are_there = false;
    calibrate(device);
    uint64_t now = sonde_device_now();
    for (size_t i = 0; i < buffer->count; i++) {
        const struct command *command = &buffer->commands[i];
        if (submission->is_timed && command->block && command->block != loaded) {
            loaded = command->block;
            are_there = device->GetQueryPoolResults(device->handle, loaded->pool, 0, loaded->used,
                                                    sizeof ticks, ticks, sizeof *ticks,
                                                    VK_QUERY_RESULT_64_BIT) == VK_SUCCESS;
        }
        sonde_device_work work = command->work;
        work.correlation = submission->first_correlation + i;
        work.queue = submission->queue;
        if (command->block && are_there) {
            uint64_t start = ticks_in_ns(device, ticks[command->query]);
            uint64_t end = ticks_in_ns(device, ticks[command->query + 1]);
            /* It ran between its submission and now. That also catches a clock that has wrapped. */
            offset_confine(&device->offset, (int64_t)(submission->time_ns - start),
                           (int64_t)(now - end));
            work.start_ns = start + (uint64_t)device->offset.ns;
            work.end_ns = end + (uint64_t)device->offset.ns;
        }
        sonde_device_executed(device->runtime, &work);
    }
}

/* Ends each submission of that buffer or fence, and each whose fence has been signalled. */
static void settle(struct device *device, const struct command_buffer *buffer, VkFence fence)
{
    VkFence asked = VK_NULL_HANDLE;
    bool is_signalled = false;
    for (struct submission **link = &device->pending; *link;) {
        struct submission *submission = *link;
        if (submission->fence && submission->fence != asked) {
            asked = submission->fence;
            is_signalled =
                asked == fence || device->GetFenceStatus(device->handle, asked) == VK_SUCCESS;
        }
        bool is_over = submission->fence && is_signalled;
        if (submission->buffer && (is_over || submission->buffer == buffer)) {
            record_times(device, submission);
            submission->buffer = NULL;
        }
        if (!is_over && (submission->buffer || submission->owns_fence)) {
            link = &submission->next;
            continue;
        }
        if (submission->owns_fence &&
            (device->ResetFences(device->handle, 1, &submission->fence) != VK_SUCCESS ||
             !RESERVE(device->spare_fences, device->fence_capacity, device->fence_count + 1)))
            device->DestroyFence(device->handle, submission->fence, NULL);
        else if (submission->owns_fence)
            device->spare_fences[device->fence_count++] = submission->fence;
        *link = submission->next;
        free(submission);
    }
}

void submissions_release(struct device *device, const struct command_buffer *buffer)
{
    for (const struct submission *item = device->pending; item; item = item->next) {
        if (item->buffer == buffer) {
            settle(device, buffer, VK_NULL_HANDLE);
            return;
        }
    }
}

void submissions_forget(struct device *device)
{
    settle(device, NULL, VK_NULL_HANDLE);
    for (struct submission *next = NULL; device->pending; device->pending = next) {
        next = device->pending->next;
        if (device->pending->owns_fence)
            device->DestroyFence(device->handle, device->pending->fence, NULL);
        free(device->pending);
    }
    while (device->fence_count > 0)
        device->DestroyFence(device->handle, device->spare_fences[--device->fence_count], NULL);
    free(device->spare_fences);
}

/* A call of vkQueueSubmit, from before to after. */
struct submit {
    struct device *device;
    struct submission *first;
    struct submission *last;
    VkFence fence;
    bool owns_fence;
    uint64_t time_ns;
};

static void add_part(struct submit *submit, VkCommandBuffer handle)
{
    LOCKED();
    struct device *device = submit->device;
    struct command_buffer *buffer = table_find(&device->buffers, HANDLE(handle));
    if (!buffer || buffer->count == 0)
        return;
    if (buffer->is_simultaneous)
        settle(device, NULL, VK_NULL_HANDLE);
    else
        submissions_release(device, buffer);
    /* An earlier run that is still under way has its timestamps written over by this one. */
    for (int list = 0; list < 2; list++) {
        for (struct submission *item = list ? submit->first : device->pending; item;
             item = item->next)
            item->is_timed &= item->buffer != buffer;
    }
    const struct query_block *last = NULL;
    for (size_t i = 0; !resets_queries(buffer) && i < buffer->count; i++) {
        const struct query_block *block = buffer->commands[i].block;
        if (block && block != last)
            device->ResetQueryPool(device->handle, block->pool, 0, BLOCK_QUERIES);
        last = block;
    }
    struct submission *part = malloc(sizeof *part);
    if (!part)
        return;
    *part = (struct submission){.buffer = buffer, .is_timed = true};
    *(submit->last ? &submit->last->next : &submit->first) = part;
    submit->last = part;
}

static VkFence choose_fence(struct submit *submit, VkFence programs)
{
    static const VkFenceCreateInfo info = {VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
    LOCKED();
    struct device *device = submit->device;
    submit->fence = programs;
    if (!programs && submit->first && device->fence_count > 0)
        submit->fence = device->spare_fences[--device->fence_count];
    else if (!programs && submit->first &&
             device->CreateFence(device->handle, &info, NULL, &submit->fence) != VK_SUCCESS)
        submit->fence = VK_NULL_HANDLE;
    submit->owns_fence = submit->fence != programs;
    submit->time_ns = sonde_device_now();
    return submit->fence;
}

static VkResult end_submit(struct submit *submit, VkQueue queue, VkResult result)
{
    LOCKED();
    struct device *device = submit->device;
    if (result != VK_SUCCESS) {
        for (struct submission *next = NULL; submit->first; submit->first = next) {
            next = submit->first->next;
            free(submit->first);
        }
        if (submit->owns_fence)
            device->DestroyFence(device->handle, submit->fence, NULL);
        return result;
    }
    for (struct submission *part = submit->first; part; part = part->next) {
        part->fence = submit->fence;
        part->owns_fence = submit->owns_fence && !part->next;
        part->queue = queue_number(device, queue);
        part->time_ns = submit->time_ns;
        part->first_correlation = gpu_correlations(part->buffer->count);
        for (size_t i = 0; i < part->buffer->count; i++) {
            const struct command *command = &part->buffer->commands[i];
            sonde_device_work work = command->work;
            work.correlation = part->first_correlation + i;
            work.enqueued_ns = submit->time_ns;
            recorder_enqueued(device->runtime, &work, (struct launch_facts){command->order});
        }
    }
    struct submission **end = &device->pending;
    size_t waiting = 0;
    for (; *end; end = &(*end)->next)
        waiting++;
    *end = submit->first;
    if (waiting >= MOST_UNSETTLED)
        settle(device, NULL, VK_NULL_HANDLE);
    return result;
}

static VkResult submit_work(VkQueue queue, uint32_t count, const VkSubmitInfo *infos, VkFence fence)
{
    struct submit submit = {device_of(queue)};
    for (uint32_t i = 0; i < count; i++) {
        for (uint32_t k = 0; k < infos[i].commandBufferCount; k++)
            add_part(&submit, infos[i].pCommandBuffers[k]);
    }
    fence = choose_fence(&submit, fence);
    return end_submit(&submit, queue, submit.device->QueueSubmit(queue, count, infos, fence));
}

static VkResult submit_work2(VkQueue queue, uint32_t count, const VkSubmitInfo2 *infos,
                             VkFence fence)
{
    struct submit submit = {device_of(queue)};
    for (uint32_t i = 0; i < count; i++) {
        for (uint32_t k = 0; k < infos[i].commandBufferInfoCount; k++)
            add_part(&submit, infos[i].pCommandBufferInfos[k].commandBuffer);
    }
    fence = choose_fence(&submit, fence);
    return end_submit(&submit, queue, submit.device->QueueSubmit2(queue, count, infos, fence));
}

/* `api` is NULL for a poll. */
static VkResult after_wait(struct device *device, const char *api, uint64_t since, VkResult result)
{
    if (api)
        gpu_waited(device->runtime, api, since);
    if (result == VK_SUCCESS) {
        LOCKED();
        settle(device, NULL, VK_NULL_HANDLE);
    }
    return result;
}

#define WAIT(name, is_poll, first, ...)                             \
    struct device *device = device_of(first);                       \
    uint64_t since = sonde_device_now();                            \
    return after_wait(device, (is_poll) ? NULL : "vk" #name, since, \
                      device->name(first, ##__VA_ARGS__))

static VkResult wait_for_fences(VkDevice handle, uint32_t count, const VkFence *fences,
                                VkBool32 all, uint64_t timeout)
{
    WAIT(WaitForFences, timeout == 0, handle, count, fences, all, timeout);
}

static VkResult wait_for_semaphores(VkDevice handle, const VkSemaphoreWaitInfo *info,
                                    uint64_t timeout)
{
    WAIT(WaitSemaphores, timeout == 0, handle, info, timeout);
}

static VkResult wait_for_queue(VkQueue queue)
{
    WAIT(QueueWaitIdle, false, queue);
}

static VkResult wait_for_device(VkDevice handle)
{
    WAIT(DeviceWaitIdle, false, handle);
}

static VkResult poll_fence(VkDevice handle, VkFence fence)
{
    WAIT(GetFenceStatus, true, handle, fence);
}

static VkResult poll_semaphore(VkDevice handle, VkSemaphore semaphore, uint64_t *value)
{
    WAIT(GetSemaphoreCounterValue, true, handle, semaphore, value);
}

/* A fence that is reset or destroyed has done its work, whether or not the program has looked. */
static struct device *let_go_of(VkDevice handle, uint32_t count, const VkFence *fences)
{
    LOCKED();
    struct device *device = device_of(handle);
    for (uint32_t i = 0; i < count; i++)
        settle(device, NULL, fences[i]);
    return device;
}

static VkResult reset_fences(VkDevice handle, uint32_t count, const VkFence *fences)
{
    return let_go_of(handle, count, fences)->ResetFences(handle, count, fences);
}

static void destroy_fence(VkDevice handle, VkFence fence, const VkAllocationCallbacks *allocator)
{
    let_go_of(handle, 1, &fence)->DestroyFence(handle, fence, allocator);
}

const struct override submit_overrides[] = {
    OVERRIDE(QueueSubmit, submit_work),
    OVERRIDE(QueueSubmit2, submit_work2),
    OVERRIDE(WaitForFences, wait_for_fences),
    OVERRIDE(WaitSemaphores, wait_for_semaphores),
    OVERRIDE(QueueWaitIdle, wait_for_queue),
    OVERRIDE(DeviceWaitIdle, wait_for_device),
    OVERRIDE(GetFenceStatus, poll_fence),
    OVERRIDE(GetSemaphoreCounterValue, poll_semaphore),
    OVERRIDE(ResetFences, reset_fences),
    OVERRIDE(DestroyFence, destroy_fence),
    {0},
};
