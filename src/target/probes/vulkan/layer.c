/* The loader's way into the layer, and the chain to the next one. */
#include "target/probes/vulkan/vulkan.h"

struct instance {
    struct entry head; /* by the loader's key, which its physical devices share */
    VkInstance handle;
    PFN_vkGetInstanceProcAddr find;
    PFN_vkDestroyInstance destroy;
};

static struct table instances;

static struct instance *instance_of(const void *dispatchable)
{
    LOCKED();
    return table_find(&instances, HANDLE(*(void *const *)dispatchable));
}

/* The loader's link to the next layer. Those of instances and devices begin alike. */
static void *link_in(const void *chain, VkStructureType type)
{
    const VkLayerInstanceCreateInfo *info = chain;
    while (info && (info->sType != type || info->function != VK_LAYER_LINK_INFO))
        info = info->pNext;
    return (void *)info;
}

static VkResult create_instance(const VkInstanceCreateInfo *info,
                                const VkAllocationCallbacks *allocator, VkInstance *made)
{
    VkLayerInstanceCreateInfo *link =
        link_in(info->pNext, VK_STRUCTURE_TYPE_LOADER_INSTANCE_CREATE_INFO);
    if (!link)
        return VK_ERROR_INITIALIZATION_FAILED;
    PFN_vkGetInstanceProcAddr find = link->u.pLayerInfo->pfnNextGetInstanceProcAddr;
    link->u.pLayerInfo = link->u.pLayerInfo->pNext;
    VkResult result = ((PFN_vkCreateInstance)find(NULL, "vkCreateInstance"))(info, allocator, made);
    if (result != VK_SUCCESS)
        return result;
    PFN_vkDestroyInstance destroy = (PFN_vkDestroyInstance)find(*made, "vkDestroyInstance");
    LOCKED();
    struct instance *instance = table_get(&instances, HANDLE(*(void **)*made), sizeof *instance);
    if (!instance) {
        destroy(*made, allocator);
        return VK_ERROR_OUT_OF_HOST_MEMORY;
    }
    *instance = (struct instance){instance->head, *made, find, destroy};
    return VK_SUCCESS;
}

static void destroy_instance(VkInstance handle, const VkAllocationCallbacks *allocator)
{
    struct instance *instance = handle ? instance_of(handle) : NULL;
    if (!instance)
        return;
    instance->destroy(handle, allocator);
    LOCKED();
    table_remove(&instances, instance->head.handle);
}

static VkResult create_device(VkPhysicalDevice physical, const VkDeviceCreateInfo *info,
                              const VkAllocationCallbacks *allocator, VkDevice *made)
{
    VkLayerDeviceCreateInfo *link =
        link_in(info->pNext, VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO);
    const struct instance *instance = instance_of(physical);
    if (!link || !instance)
        return VK_ERROR_INITIALIZATION_FAILED;
    const VkLayerDeviceLink *next = link->u.pLayerInfo;
    link->u.pLayerInfo = next->pNext;
    return device_create(
        (struct physical_device){physical, instance->handle, next->pfnNextGetInstanceProcAddr},
        next->pfnNextGetDeviceProcAddr, info, allocator, made);
}

/* The layer's own function of that name, where the next layer has one too. */
static PFN_vkVoidFunction overriding(const char *name, PFN_vkVoidFunction next)
{
    static const struct override *const lists[] = {device_overrides, pipeline_overrides,
                                                   buffer_overrides, command_overrides,
                                                   submit_overrides, late_buffer_overrides};
    struct text plain = text_of(name);
    plain.size -= ends_with(plain, "KHR") ? strlen("KHR") : 0;
    for (size_t i = 0; next && i < COUNT_OF(lists); i++) {
        for (const struct override *item = lists[i]; item->name; item++) {
            if (text_equal(plain, text_of(item->name)))
                return item->function;
        }
    }
    return next;
}

static PFN_vkVoidFunction find_for_device(VkDevice device, const char *name)
{
    if (strcmp(name, "vkGetDeviceProcAddr") == 0)
        return (PFN_vkVoidFunction)find_for_device;
    return overriding(name, device_of(device)->find(device, name));
}

static PFN_vkVoidFunction find_for_instance(VkInstance handle, const char *name)
{
    static const struct override own[] = {
        OVERRIDE(CreateInstance, create_instance),
        OVERRIDE(DestroyInstance, destroy_instance),
        OVERRIDE(CreateDevice, create_device),
        OVERRIDE(GetInstanceProcAddr, find_for_instance),
        OVERRIDE(GetDeviceProcAddr, find_for_device),
    };
    for (size_t i = 0; i < COUNT_OF(own); i++) {
        if (strcmp(name, own[i].name) == 0)
            return own[i].function;
    }
    const struct instance *instance = handle ? instance_of(handle) : NULL;
    /* The loader takes vkSetDebugUtilsObjectNameEXT from here, though it is a device's. */
    return instance ? overriding(name, instance->find(handle, name)) : NULL;
}

ENTRY_POINT VkResult
vkNegotiateLoaderLayerInterfaceVersion(VkNegotiateLayerInterface *pVersionStruct)
{
    enum {
        INTERFACE = 2
    };
    if (pVersionStruct->loaderLayerInterfaceVersion < INTERFACE) {
        gpu_refuse("Vulkan", "Use a newer libvulkan.", "its loader is too old for this layer.");
        return VK_ERROR_INITIALIZATION_FAILED;
    }
    pVersionStruct->loaderLayerInterfaceVersion = INTERFACE;
    pVersionStruct->pfnGetInstanceProcAddr = find_for_instance;
    pVersionStruct->pfnGetDeviceProcAddr = find_for_device;
    pVersionStruct->pfnGetPhysicalDeviceProcAddr = NULL;
    return VK_SUCCESS;
}
