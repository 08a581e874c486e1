/* What the parts of the Vulkan layer share. */
#ifndef TARGET_PROBES_VULKAN_VULKAN_H
#define TARGET_PROBES_VULKAN_VULKAN_H

#define VK_NO_PROTOTYPES
#include <vulkan/vk_layer.h>

#include "target/probes/gpu/gpu.h"
#include "target/probes/gpu/table.h"

/* The functions of the next layer that this one calls. A name may also end in KHR or EXT. */
/* clang-format off */
#define DEVICE_FUNCTIONS(X)                                                                        \
    X(DestroyDevice) X(GetDeviceQueue) X(GetDeviceQueue2) X(AllocateMemory) X(FreeMemory)          \
    X(CreateShaderModule) X(DestroyShaderModule) X(CreateComputePipelines) X(DestroyPipeline)      \
    X(SetDebugUtilsObjectNameEXT) X(CreateCommandPool) X(DestroyCommandPool) X(ResetCommandPool)   \
    X(AllocateCommandBuffers) X(FreeCommandBuffers) X(BeginCommandBuffer) X(ResetCommandBuffer)    \
    X(CmdBindPipeline) X(CmdDispatch) X(CmdDispatchBase) X(CmdDispatchIndirect) X(CmdCopyBuffer)   \
    X(CmdCopyBuffer2) X(CmdFillBuffer) X(CmdUpdateBuffer) X(CmdExecuteCommands)                    \
    X(CreateQueryPool) X(DestroyQueryPool) X(ResetQueryPool) X(CmdResetQueryPool)                  \
    X(CmdWriteTimestamp) X(GetQueryPoolResults) X(GetCalibratedTimestampsEXT) X(QueueSubmit)       \
    X(QueueSubmit2) X(CreateFence) X(DestroyFence) X(ResetFences) X(GetFenceStatus)                \
    X(WaitForFences) X(WaitSemaphores) X(GetSemaphoreCounterValue) X(QueueWaitIdle)                \
    X(DeviceWaitIdle) X(DestroyBuffer)
/* clang-format on */

enum {
    MAX_FAMILIES = 32,
    MAX_LATE_BUFFERS = 1024
};

struct device {
    struct entry head; /* by the loader's key, which its queues and command buffers share */
    VkDevice handle;
    PFN_vkGetDeviceProcAddr find;
#define DECLARE(name) PFN_vk##name name;
    DEVICE_FUNCTIONS(DECLARE)
#undef DECLARE

    sonde_runtime *runtime;
    uint64_t agent;
    VkPhysicalDeviceMemoryProperties memory;
    VkQueueFamilyProperties families[MAX_FAMILIES];
    double tick_ns;
    bool is_calibrated; /* it can say what its clock reads */
    bool resets_on_host;
    struct clock_offset offset;
    uint64_t calibrated_ns;

    struct table queues;
    struct table modules;
    struct table pipelines;
    struct table pools;
    struct table buffers;
    struct query_block *spare_blocks;
    struct submission *pending; /* the oldest first */
    VkFence *spare_fences;
    size_t fence_count;
    size_t fence_capacity;

    bool uses_destroyed_buffers;
    VkBuffer late_buffers[MAX_LATE_BUFFERS];
    size_t late_count; /* ever put in that list */
};

/* Of a device, a queue or a command buffer. */
struct device *device_of(const void *dispatchable);

/* A function that the layer stands in for. Each part has a list, which a NULL name ends. */
struct override {
    const char *name;
    PFN_vkVoidFunction function;
};

#define OVERRIDE(name, function)                                           \
    {                                                                      \
        "vk" #name, (PFN_vkVoidFunction)(1 ? (function) : (PFN_vk##name)0) \
    }

extern const struct override device_overrides[], pipeline_overrides[], buffer_overrides[],
    command_overrides[], submit_overrides[], late_buffer_overrides[];

/* device.c */
struct physical_device {
    VkPhysicalDevice handle;
    VkInstance instance;
    PFN_vkGetInstanceProcAddr find;
};

VkResult device_create(struct physical_device physical, PFN_vkGetDeviceProcAddr find,
                       const VkDeviceCreateInfo *info, const VkAllocationCallbacks *allocator,
                       VkDevice *made);

/* Under the lock. */
uint64_t queue_number(struct device *device, VkQueue handle);

/* pipelines.c: under the lock. Names last as long as the process. */
struct pipeline {
    struct entry head;
    const char *name;
    uint32_t workgroup[3]; /* 0 if it is not known */
};

void pipelines_forget(struct device *device);

/* late_buffers.c */
bool uses_destroyed_buffers(const VkPhysicalDeviceProperties *device);
void late_buffers_destroy(const struct device *device);

/* spirv.c */
void spirv_workgroup(const uint32_t *words, size_t count, const char *entry_point,
                     const VkSpecializationInfo *specialization, uint32_t workgroup[3]);

#endif
