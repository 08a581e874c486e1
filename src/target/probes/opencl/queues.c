/* Turns profiling on for every queue, without the program seeing that; and records its waits. */
#include "target/probes/opencl/opencl.h"

enum {
    MAX_PROPERTIES = 32
};

struct table queues;

static cl_command_queue adopt(cl_command_queue made, cl_device_id device,
                              cl_command_queue_properties wanted)
{
    LOCKED();
    struct queue *queue = made ? table_get(&queues, HANDLE(made), sizeof *queue) : NULL;
    if (!queue)
        return made;
    /* An address comes back only when the commands of the queue before have been let go. */
    *queue = (struct queue){{queue->counted.head, 1},
                            gpu_next_queue(),
                            HANDLE(device),
                            !(wanted & CL_QUEUE_PROFILING_ENABLE),
                            wanted & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE};
    sonde_device_queue_create(opencl_runtime, queue->number, 0, queue->agent);
    return made;
}

static cl_command_queue create(cl_context context, cl_device_id device,
                               cl_command_queue_properties wanted, cl_int *error)
{
    return adopt(
        next.clCreateCommandQueue(context, device, wanted | CL_QUEUE_PROFILING_ENABLE, error),
        device, wanted);
}

static cl_command_queue create_with(cl_context context, cl_device_id device,
                                    const cl_queue_properties *given, cl_int *error)
{
    cl_queue_properties all[MAX_PROPERTIES + 3] = {CL_QUEUE_PROPERTIES};
    size_t count = 2;
    for (const cl_queue_properties *pair = given; pair && pair[0]; pair += 2) {
        if (count > MAX_PROPERTIES)
            return next.clCreateCommandQueueWithProperties(context, device, given, error);
        if (pair[0] == CL_QUEUE_PROPERTIES) {
            all[1] = pair[1];
        } else {
            all[count++] = pair[0];
            all[count++] = pair[1];
        }
    }
    cl_command_queue_properties wanted = all[1];
    if (wanted & CL_QUEUE_ON_DEVICE) /* the host enqueues nothing there */
        return next.clCreateCommandQueueWithProperties(context, device, given, error);
    all[1] |= CL_QUEUE_PROFILING_ENABLE;
    return adopt(next.clCreateCommandQueueWithProperties(context, device, all, error), device,
                 wanted);
}

static cl_int retain(cl_command_queue handle)
{
    LOCKED();
    count_reference(&queues, handle);
    return next.clRetainCommandQueue(handle);
}

static cl_int release(cl_command_queue handle)
{
    {
        LOCKED();
        const struct queue *queue = drop_reference(&queues, handle);
        if (queue)
            sonde_device_queue_destroy(opencl_runtime, queue->number);
    }
    completions_settle(); /* which removes the queue once it has no commands left */
    return next.clReleaseCommandQueue(handle);
}

static bool hides_profiling(cl_command_queue handle)
{
    LOCKED();
    const struct queue *queue = table_find(&queues, HANDLE(handle));
    return queue && queue->hides_profiling;
}

static cl_int get_queue_info(cl_command_queue handle, cl_command_queue_info name, size_t size,
                             void *value, size_t *needed)
{
    cl_int error = next.clGetCommandQueueInfo(handle, name, size, value, needed);
    if (error == CL_SUCCESS && name == CL_QUEUE_PROPERTIES && value && hides_profiling(handle))
        *(cl_command_queue_properties *)value &=
            ~(cl_command_queue_properties)CL_QUEUE_PROFILING_ENABLE;
    return error;
}

static cl_int get_profiling_info(cl_event event, cl_profiling_info name, size_t size, void *value,
                                 size_t *needed)
{
    cl_command_queue handle = NULL;
    if (next.clGetEventInfo(event, CL_EVENT_COMMAND_QUEUE, sizeof(cl_command_queue), &handle,
                            NULL) == CL_SUCCESS &&
        hides_profiling(handle))
        return CL_PROFILING_INFO_NOT_AVAILABLE;
    return next.clGetEventProfilingInfo(event, name, size, value, needed);
}

static cl_int after_wait(const char *api, uint64_t since, cl_int error)
{
    gpu_waited(opencl_runtime, api, since);
    completions_settle();
    return error;
}

static cl_int finish(cl_command_queue handle)
{
    uint64_t since = sonde_device_now();
    return after_wait("clFinish", since, next.clFinish(handle));
}

static cl_int wait_for_events(cl_uint count, const cl_event *events)
{
    uint64_t since = sonde_device_now();
    return after_wait("clWaitForEvents", since, next.clWaitForEvents(count, events));
}

void wrap_queues(cl_icd_dispatch *own)
{
    own->clCreateCommandQueue = create;
    own->clCreateCommandQueueWithProperties = create_with;
    own->clRetainCommandQueue = retain;
    own->clReleaseCommandQueue = release;
    own->clGetCommandQueueInfo = get_queue_info;
    own->clGetEventProfilingInfo = get_profiling_info;
    own->clFinish = finish;
    own->clWaitForEvents = wait_for_events;
}
