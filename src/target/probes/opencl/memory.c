/* Records buffers, images and shared memory. An object is freed when the program lets go of it. */
#include "target/probes/opencl/opencl.h"

static struct table objects;

static cl_mem adopt(cl_mem made, const char *space, size_t size, cl_int error,
                    cl_int *programs_error)
{
    LOCKED();
    struct counted *state = made ? table_get(&objects, HANDLE(made), sizeof *state) : NULL;
    if (state)
        state->references = 1;
    char words[32];
    snprintf(words, sizeof words, "error %d", error);
    if (state || !made)
        gpu_allocated(opencl_runtime, space, size, HANDLE(made), made ? NULL : words);
    if (programs_error)
        *programs_error = error;
    return made;
}

static const char *space_of(cl_mem_flags flags)
{
    return flags & (CL_MEM_USE_HOST_PTR | CL_MEM_ALLOC_HOST_PTR) ? "host" : "device";
}

static cl_mem create_buffer(cl_context context, cl_mem_flags flags, size_t size, void *host,
                            cl_int *programs_error)
{
    cl_int error = CL_SUCCESS;
    cl_mem made = next.clCreateBuffer(context, flags, size, host, &error);
    return adopt(made, space_of(flags), size, error, programs_error);
}

static cl_mem create_buffer_with(cl_context context, const cl_mem_properties *properties,
                                 cl_mem_flags flags, size_t size, void *host,
                                 cl_int *programs_error)
{
    cl_int error = CL_SUCCESS;
    cl_mem made = next.clCreateBufferWithProperties(context, properties, flags, size, host, &error);
    return adopt(made, space_of(flags), size, error, programs_error);
}

static cl_mem create_image(cl_context context, cl_mem_flags flags, const cl_image_format *format,
                           const cl_image_desc *description, void *host, cl_int *programs_error)
{
    if (description && description->buffer) /* it has that one's memory */
        return next.clCreateImage(context, flags, format, description, host, programs_error);
    cl_int error = CL_SUCCESS;
    size_t size = 0;
    cl_mem made = next.clCreateImage(context, flags, format, description, host, &error);
    if (made)
        next.clGetMemObjectInfo(made, CL_MEM_SIZE, sizeof size, &size, NULL);
    return adopt(made, "image", size, error, programs_error);
}

static cl_int retain(cl_mem object)
{
    LOCKED();
    count_reference(&objects, object);
    return next.clRetainMemObject(object);
}

static cl_int release(cl_mem object)
{
    {
        LOCKED();
        if (drop_reference(&objects, object)) {
            table_remove(&objects, HANDLE(object));
            gpu_freed(opencl_runtime, HANDLE(object), NULL);
        }
    }
    cl_int error = next.clReleaseMemObject(object);
    if (error == CL_INVALID_MEM_OBJECT && object)
        gpu_freed(opencl_runtime, HANDLE(object), "CL_INVALID_MEM_OBJECT");
    return error;
}

static void *allocate_shared(cl_context context, cl_svm_mem_flags flags, size_t size,
                             unsigned alignment)
{
    void *pointer = next.clSVMAlloc(context, flags, size, alignment);
    gpu_allocated(opencl_runtime, "shared", size, HANDLE(pointer), pointer ? NULL : "failed");
    return pointer;
}

static void free_shared(cl_context context, void *pointer)
{
    if (pointer && !gpu_freed(opencl_runtime, HANDLE(pointer), NULL))
        gpu_freed(opencl_runtime, HANDLE(pointer), "not allocated"); /* the driver will not say */
    next.clSVMFree(context, pointer);
}

typedef void shared_freer(cl_command_queue, cl_uint, void *[], void *);

static cl_int enqueue_free(cl_command_queue queue, cl_uint count, void *pointers[],
                           shared_freer *freer, void *data, cl_uint wait_count,
                           const cl_event *waits, cl_event *event)
{
    for (cl_uint i = 0; pointers && !freer && i < count; i++)
        gpu_freed(opencl_runtime, HANDLE(pointers[i]), NULL);
    return next.clEnqueueSVMFree(queue, count, pointers, freer, data, wait_count, waits, event);
}

void wrap_memory(cl_icd_dispatch *own)
{
    own->clCreateBuffer = create_buffer;
    own->clCreateBufferWithProperties = create_buffer_with;
    own->clCreateImage = create_image;
    own->clRetainMemObject = retain;
    own->clReleaseMemObject = release;
    own->clSVMAlloc = allocate_shared;
    own->clSVMFree = free_shared;
    own->clEnqueueSVMFree = enqueue_free;
}
