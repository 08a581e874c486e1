/* Stands in for the calls that enqueue kernels and copies. */
#include "target/probes/opencl/opencl.h"

/* What all of these calls end with. */
#define EVENTS cl_uint wait_count, const cl_event *waits, cl_event *event

/* Makes the call, with the layer's event if the program wants none. */
#define ENQUEUE(call, blocks, work, ...)                                              \
    struct enqueue enqueue = {work, queue, .blocking_call = (blocks) ? #call : NULL}; \
    enqueue_begin(&enqueue, event);                                                   \
    return enqueue_end(&enqueue, next.call(queue, __VA_ARGS__, wait_count, waits, enqueue.event))

static sonde_device_work kernel_work(cl_kernel kernel, cl_uint dimensions, const size_t *global,
                                     const size_t *local)
{
    char name[EVENT_MAX_TEXT] = "";
    next.clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, sizeof name - 1, name, NULL);
    sonde_device_work work = {.kind = SONDE_WORK_KERNEL, .name = *name ? gpu_keep(name) : NULL};
    for (cl_uint i = 0; dimensions <= 3 && i < dimensions; i++) {
        work.grid[i] = global ? global[i] : 0;
        work.workgroup[i] = local ? local[i] : 0;
    }
    return work;
}

static sonde_device_work copy_work(const char *name, uint64_t bytes)
{
    return (sonde_device_work){.kind = SONDE_WORK_COPY, .name = name, .bytes = bytes};
}

static uint64_t volume(const size_t *region)
{
    return region ? region[0] * region[1] * region[2] : 0;
}

static uint64_t image_bytes(cl_mem image, const size_t *region)
{
    size_t pixel = 0;
    next.clGetImageInfo(image, CL_IMAGE_ELEMENT_SIZE, sizeof pixel, &pixel, NULL);
    return pixel * volume(region);
}

static cl_int run_kernel(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions,
                         const size_t *offset, const size_t *global, const size_t *local, EVENTS)
{
    ENQUEUE(clEnqueueNDRangeKernel, false, kernel_work(kernel, dimensions, global, local), kernel,
            dimensions, offset, global, local);
}

static cl_int run_task(cl_command_queue queue, cl_kernel kernel, EVENTS)
{
    const size_t one = 1;
    ENQUEUE(clEnqueueTask, false, kernel_work(kernel, 1, &one, &one), kernel);
}

static cl_int read_buffer(cl_command_queue queue, cl_mem buffer, cl_bool blocks, size_t offset,
                          size_t size, void *to, EVENTS)
{
    ENQUEUE(clEnqueueReadBuffer, blocks, copy_work("device to host", size), buffer, blocks, offset,
            size, to);
}

static cl_int write_buffer(cl_command_queue queue, cl_mem buffer, cl_bool blocks, size_t offset,
                           size_t size, const void *from, EVENTS)
{
    ENQUEUE(clEnqueueWriteBuffer, blocks, copy_work("host to device", size), buffer, blocks, offset,
            size, from);
}

static cl_int copy_buffer(cl_command_queue queue, cl_mem from, cl_mem to, size_t from_offset,
                          size_t to_offset, size_t size, EVENTS)
{
    ENQUEUE(clEnqueueCopyBuffer, false, copy_work("device to device", size), from, to, from_offset,
            to_offset, size);
}

static cl_int fill_buffer(cl_command_queue queue, cl_mem buffer, const void *pattern,
                          size_t pattern_size, size_t offset, size_t size, EVENTS)
{
    ENQUEUE(clEnqueueFillBuffer, false, copy_work("fill", size), buffer, pattern, pattern_size,
            offset, size);
}

#define RECTANGLE_PARAMETERS                                                            \
    const size_t *origin, const size_t *other_origin, const size_t *region, size_t row, \
        size_t slice, size_t other_row, size_t other_slice
#define RECTANGLE origin, other_origin, region, row, slice, other_row, other_slice

static cl_int read_rectangle(cl_command_queue queue, cl_mem buffer, cl_bool blocks,
                             RECTANGLE_PARAMETERS, void *to, EVENTS)
{
    ENQUEUE(clEnqueueReadBufferRect, blocks, copy_work("device to host", volume(region)), buffer,
            blocks, RECTANGLE, to);
}

static cl_int write_rectangle(cl_command_queue queue, cl_mem buffer, cl_bool blocks,
                              RECTANGLE_PARAMETERS, const void *from, EVENTS)
{
    ENQUEUE(clEnqueueWriteBufferRect, blocks, copy_work("host to device", volume(region)), buffer,
            blocks, RECTANGLE, from);
}

static cl_int copy_rectangle(cl_command_queue queue, cl_mem from, cl_mem to, RECTANGLE_PARAMETERS,
                             EVENTS)
{
    ENQUEUE(clEnqueueCopyBufferRect, false, copy_work("device to device", volume(region)), from, to,
            RECTANGLE);
}

static cl_int read_image(cl_command_queue queue, cl_mem image, cl_bool blocks, const size_t *origin,
                         const size_t *region, size_t row, size_t slice, void *to, EVENTS)
{
    ENQUEUE(clEnqueueReadImage, blocks, copy_work("image to host", image_bytes(image, region)),
            image, blocks, origin, region, row, slice, to);
}

static cl_int write_image(cl_command_queue queue, cl_mem image, cl_bool blocks,
                          const size_t *origin, const size_t *region, size_t row, size_t slice,
                          const void *from, EVENTS)
{
    ENQUEUE(clEnqueueWriteImage, blocks, copy_work("host to image", image_bytes(image, region)),
            image, blocks, origin, region, row, slice, from);
}

static cl_int copy_shared(cl_command_queue queue, cl_bool blocks, void *to, const void *from,
                          size_t size, EVENTS)
{
    ENQUEUE(clEnqueueSVMMemcpy, blocks, copy_work("shared memory", size), blocks, to, from, size);
}

/* Whether these two move any bytes is the driver's affair. */
static cl_int unmap(cl_command_queue queue, cl_mem memory, void *mapped, EVENTS)
{
    ENQUEUE(clEnqueueUnmapMemObject, false, copy_work("unmap", 0), memory, mapped);
}

static void *map_buffer(cl_command_queue queue, cl_mem buffer, cl_bool blocks, cl_map_flags flags,
                        size_t offset, size_t size, EVENTS, cl_int *programs_error)
{
    struct enqueue enqueue = {copy_work("map", 0), queue,
                              .blocking_call = blocks ? "clEnqueueMapBuffer" : NULL};
    enqueue_begin(&enqueue, event);
    cl_int error = CL_SUCCESS;
    void *mapped = next.clEnqueueMapBuffer(queue, buffer, blocks, flags, offset, size, wait_count,
                                           waits, enqueue.event, &error);
    enqueue_end(&enqueue, error);
    if (programs_error)
        *programs_error = error;
    return mapped;
}

void wrap_commands(cl_icd_dispatch *own)
{
    own->clEnqueueNDRangeKernel = run_kernel;
    own->clEnqueueTask = run_task;
    own->clEnqueueReadBuffer = read_buffer;
    own->clEnqueueWriteBuffer = write_buffer;
    own->clEnqueueCopyBuffer = copy_buffer;
    own->clEnqueueFillBuffer = fill_buffer;
    own->clEnqueueReadBufferRect = read_rectangle;
    own->clEnqueueWriteBufferRect = write_rectangle;
    own->clEnqueueCopyBufferRect = copy_rectangle;
    own->clEnqueueReadImage = read_image;
    own->clEnqueueWriteImage = write_image;
    own->clEnqueueSVMMemcpy = copy_shared;
    own->clEnqueueMapBuffer = map_buffer;
    own->clEnqueueUnmapMemObject = unmap;
}
