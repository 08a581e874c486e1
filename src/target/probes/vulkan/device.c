/* Devices, with their queues and their memory. */
#include "target/probes/vulkan/commands.h"

#define ASK(physical, name) ((PFN_vk##name)(physical).find((physical).instance, "vk" #name))

struct queue {
    struct entry head;
    uint64_t number;
};

static struct table devices;

struct device *device_of(const void *dispatchable)
{
    LOCKED();
    return table_find(&devices, HANDLE(*(void *const *)dispatchable));
}

static bool can_calibrate(struct physical_device physical)
{
    uint32_t count = 0;
    ASK(physical, EnumerateDeviceExtensionProperties)(physical.handle, NULL, &count, NULL);
    VkExtensionProperties *all = calloc(count + 1, sizeof *all);
    bool found = false;
    if (all)
        ASK(physical, EnumerateDeviceExtensionProperties)(physical.handle, NULL, &count, all);
    for (uint32_t i = 0; all && i < count; i++)
        found |= strcmp(all[i].extensionName, VK_EXT_CALIBRATED_TIMESTAMPS_EXTENSION_NAME) == 0;
    free(all);
    return found;
}

/* The program's extensions and the one that reads the device's clock; NULL if it has none. */
static const char **with_calibration(struct physical_device physical, VkDeviceCreateInfo *info)
{
    OWN_WORK();
    const char **names =
        can_calibrate(physical) ? calloc(info->enabledExtensionCount + 1, sizeof *names) : NULL;
    if (!names)
        return NULL;
    uint32_t count = 0;
    names[count++] = VK_EXT_CALIBRATED_TIMESTAMPS_EXTENSION_NAME;
    for (uint32_t i = 0; i < info->enabledExtensionCount; i++) {
        if (strcmp(info->ppEnabledExtensionNames[i], names[0]) != 0)
            names[count++] = info->ppEnabledExtensionNames[i];
    }
    info->enabledExtensionCount = count;
    info->ppEnabledExtensionNames = names;
    return names;
}

static bool enables_host_reset(const VkDeviceCreateInfo *info)
{
    for (const VkBaseInStructure *item = info->pNext; item; item = item->pNext) {
        if (item->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES)
            return ((const VkPhysicalDeviceVulkan12Features *)item)->hostQueryReset;
        if (item->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_HOST_QUERY_RESET_FEATURES)
            return ((const VkPhysicalDeviceHostQueryResetFeatures *)item)->hostQueryReset;
    }
    return false;
}

static PFN_vkVoidFunction next_function(const struct device *device, const char *name)
{
    PFN_vkVoidFunction function = device->find(device->handle, name);
    for (int i = 0; !function && i < 2; i++) {
        char longer[64];
        snprintf(longer, sizeof longer, "%s%s", name, i ? "EXT" : "KHR");
        function = device->find(device->handle, longer);
    }
    return function;
}

static void describe(struct device *device, struct physical_device physical)
{
    VkPhysicalDeviceProperties about;
    ASK(physical, GetPhysicalDeviceProperties)(physical.handle, &about);
    ASK(physical, GetPhysicalDeviceMemoryProperties)(physical.handle, &device->memory);
    uint32_t families = MAX_FAMILIES;
    ASK(physical, GetPhysicalDeviceQueueFamilyProperties)
    (physical.handle, &families, device->families);
    device->tick_ns = about.limits.timestampPeriod;
    device->agent = HANDLE(physical.handle);
    device->uses_destroyed_buffers = uses_destroyed_buffers(&about);

    bool is_software = about.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU;
    char version[32];
    snprintf(version, sizeof version, "%u.%u.%u", VK_VERSION_MAJOR(about.apiVersion),
             VK_VERSION_MINOR(about.apiVersion), VK_VERSION_PATCH(about.apiVersion));
    device->runtime = sonde_runtime_new(&(sonde_runtime_info){
        sizeof(sonde_runtime_info), "Vulkan", about.deviceName, version,
        is_software ? SONDE_FIDELITY_FUNCTIONAL : SONDE_FIDELITY_HARDWARE_CONFORMANT});
    sonde_device_agent(device->runtime, device->agent,
                       is_software ? SONDE_AGENT_CPU : SONDE_AGENT_GPU, about.deviceName);
    sonde_device_runtime_init(device->runtime, devices.count);
    if (!device->is_calibrated)
        sonde_device_unsupported(
            device->runtime, VK_EXT_CALIBRATED_TIMESTAMPS_EXTENSION_NAME,
            "the device lacks it, so launch delays leave out the shortest one's length");
}

VkResult device_create(struct physical_device physical, PFN_vkGetDeviceProcAddr find,
                       const VkDeviceCreateInfo *info, const VkAllocationCallbacks *allocator,
                       VkDevice *made)
{
    VkDeviceCreateInfo extended = *info;
    const char **names = with_calibration(physical, &extended);
    VkResult result = ASK(physical, CreateDevice)(physical.handle, &extended, allocator, made);
    LOCKED();
    bool is_calibrated = names != NULL;
    free(names);
    if (result != VK_SUCCESS)
        return result;
    struct device *device = table_get(&devices, HANDLE(*(void **)*made), sizeof *device);
    if (!device) {
        ((PFN_vkDestroyDevice)find(*made, "vkDestroyDevice"))(*made, allocator);
        return VK_ERROR_OUT_OF_HOST_MEMORY;
    }
    device->handle = *made;
    device->find = find;
#define FIND(name) device->name = (PFN_vk##name)next_function(device, "vk" #name);
    DEVICE_FUNCTIONS(FIND)
    device->is_calibrated = is_calibrated && device->GetCalibratedTimestampsEXT;
    device->resets_on_host = enables_host_reset(info) && device->ResetQueryPool;
    describe(device, physical);
    return VK_SUCCESS;
}

uint64_t queue_number(struct device *device, VkQueue handle)
{
    struct queue *queue = handle ? table_get(&device->queues, HANDLE(handle), sizeof *queue) : NULL;
    if (queue && queue->number == 0) {
        queue->number = gpu_next_queue();
        sonde_device_queue_create(device->runtime, queue->number, 0, device->agent);
    }
    return queue ? queue->number : 0;
}

static void get_queue(VkDevice handle, uint32_t family, uint32_t index, VkQueue *queue)
{
    struct device *device = device_of(handle);
    device->GetDeviceQueue(handle, family, index, queue);
    LOCKED();
    queue_number(device, *queue);
}

static void get_queue2(VkDevice handle, const VkDeviceQueueInfo2 *info, VkQueue *queue)
{
    struct device *device = device_of(handle);
    device->GetDeviceQueue2(handle, info, queue);
    LOCKED();
    queue_number(device, *queue);
}

static void end_queue(void *state, void *context)
{
    const struct device *device = context;
    sonde_device_queue_destroy(device->runtime, ((const struct queue *)state)->number);
}

static void destroy_device(VkDevice handle, const VkAllocationCallbacks *allocator)
{
    struct device *device = handle ? device_of(handle) : NULL;
    if (!device)
        return;
    PFN_vkDestroyDevice destroy = device->DestroyDevice;
    {
        LOCKED();
        submissions_forget(device);
        commands_forget(device);
        pipelines_forget(device);
        late_buffers_destroy(device);
        table_each(&device->queues, end_queue, device);
        table_clear(&device->queues);
        sonde_device_runtime_shutdown(device->runtime, devices.count - 1);
        sonde_runtime_free(device->runtime);
        table_remove(&devices, device->head.handle);
    }
    destroy(handle, allocator);
}

static const char *space_of(const struct device *device, uint32_t type)
{
    VkMemoryPropertyFlags flags =
        type < device->memory.memoryTypeCount ? device->memory.memoryTypes[type].propertyFlags : 0;
    return !(flags & VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT) ? "host"
           : flags & VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT  ? "shared"
                                                          : "device";
}

static VkResult allocate_memory(VkDevice handle, const VkMemoryAllocateInfo *info,
                                const VkAllocationCallbacks *allocator, VkDeviceMemory *memory)
{
    const struct device *device = device_of(handle);
    VkResult result = device->AllocateMemory(handle, info, allocator, memory);
    char number[32];
    snprintf(number, sizeof number, "error %d", result);
    gpu_allocated(device->runtime, space_of(device, info->memoryTypeIndex), info->allocationSize,
                  result == VK_SUCCESS ? HANDLE(*memory) : 0,
                  result == VK_SUCCESS                      ? NULL
                  : result == VK_ERROR_OUT_OF_DEVICE_MEMORY ? "VK_ERROR_OUT_OF_DEVICE_MEMORY"
                                                            : number);
    return result;
}

static void free_memory(VkDevice handle, VkDeviceMemory memory,
                        const VkAllocationCallbacks *allocator)
{
    const struct device *device = device_of(handle);
    if (memory && !gpu_freed(device->runtime, HANDLE(memory), NULL))
        gpu_freed(device->runtime, HANDLE(memory), "not allocated"); /* the driver will not say */
    device->FreeMemory(handle, memory, allocator);
}

const struct override device_overrides[] = {
    OVERRIDE(DestroyDevice, destroy_device), OVERRIDE(GetDeviceQueue, get_queue),
    OVERRIDE(GetDeviceQueue2, get_queue2),   OVERRIDE(AllocateMemory, allocate_memory),
    OVERRIDE(FreeMemory, free_memory),       {0},
};
