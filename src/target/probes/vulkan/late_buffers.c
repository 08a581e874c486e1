/* Puts off the destruction of buffers, to spare a program a fault of old lavapipe.
 *
 * A descriptor that a shader does not use may name a destroyed buffer, but that driver still counts
 * references in it, and so writes to freed memory. ggml leaves such descriptors when a graph is
 * computed in pieces, as --verify has it. A buffer's memory is freed apart from it, and on time. */
#include "target/probes/vulkan/vulkan.h"

bool uses_destroyed_buffers(const VkPhysicalDeviceProperties *device)
{
    return device->vendorID == VK_VENDOR_ID_MESA &&
           device->deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU &&
           VK_VERSION_MAJOR(device->driverVersion) < 24;
}

/* Once the list is full, the oldest goes in its place. */
static void destroy_buffer(VkDevice handle, VkBuffer buffer, const VkAllocationCallbacks *allocator)
{
    struct device *device = device_of(handle);
    if (device->uses_destroyed_buffers && buffer && !allocator) {
        LOCKED();
        VkBuffer *place = &device->late_buffers[device->late_count++ % MAX_LATE_BUFFERS];
        VkBuffer oldest = *place;
        *place = buffer;
        buffer = oldest;
    }
    device->DestroyBuffer(handle, buffer, allocator);
}

void late_buffers_destroy(const struct device *device)
{
    for (size_t i = 0; i < MIN(device->late_count, (size_t)MAX_LATE_BUFFERS); i++)
        device->DestroyBuffer(device->handle, device->late_buffers[i], NULL);
}

const struct override late_buffer_overrides[] = {OVERRIDE(DestroyBuffer, destroy_buffer), {0}};
