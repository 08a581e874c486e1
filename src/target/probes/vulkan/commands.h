/* Command buffers, with a timestamp before and after each dispatch and copy. Use all of this under
 * the lock. */
#ifndef TARGET_PROBES_VULKAN_COMMANDS_H
#define TARGET_PROBES_VULKAN_COMMANDS_H

#include "target/probes/vulkan/vulkan.h"

enum {
    BLOCK_QUERIES = 128
};

/* A pool of queries, which one command buffer has to itself until it is reset. */
struct query_block {
    struct query_block *next;
    VkQueryPool pool;
    uint32_t used;
};

struct command {
    sonde_device_work work;
    int64_t order;             /* of its ggml node */
    struct query_block *block; /* NULL if it is not timed */
    uint32_t query;            /* the first of two */
};

struct command_buffer {
    struct entry head;
    uint64_t pool;
    const VkQueueFamilyProperties *family;
    const char *pipeline_name;
    uint32_t workgroup[3];
    bool is_simultaneous;       /* it may be submitted again while it runs */
    struct query_block *blocks; /* the latest first */
    struct command *commands;
    size_t count;
    size_t capacity;
};

/* A queue that only transfers cannot, so the host must before each submission. */
static inline bool resets_queries(const struct command_buffer *buffer)
{
    return buffer->family->queueFlags & (VK_QUEUE_GRAPHICS_BIT | VK_QUEUE_COMPUTE_BIT);
}

/* buffers.c */
void commands_forget(struct device *device);

/* submissions.c */

/* The program is about to reuse the buffer, which shows that its work is done. */
void submissions_release(struct device *device, const struct command_buffer *buffer);
void submissions_forget(struct device *device);

#endif
