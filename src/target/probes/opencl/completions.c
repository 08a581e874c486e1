/* Keeps each command's event until it has completed, and then records its times.
 *
 * Events are looked at when the program waits or enqueues. A callback would not do: it may come
 * after the program has seen the work done and exited. */
#include "target/probes/opencl/opencl.h"

enum {
    COMMANDS_PER_LOOK = 64
};

struct command {
    struct command *next;
    cl_event event;
    sonde_device_work work;
    uint64_t returned_ns; /* from the call that enqueued it */
};

struct device_clock {
    struct entry head;
    struct clock_offset offset;
};

static struct table clocks;

static bool read_time(cl_event event, cl_profiling_info name, cl_ulong *ns)
{
    return next.clGetEventProfilingInfo(event, name, sizeof *ns, ns, NULL) == CL_SUCCESS;
}

/* Not every device can be asked for its time. But it took QUEUED during the call. */
static void record_times(struct command *command)
{
    sonde_device_work *work = &command->work;
    struct device_clock *clock = table_get(&clocks, work->agent, sizeof *clock);
    cl_ulong queued = 0;
    cl_ulong start = 0;
    cl_ulong end = 0;
    if (clock && read_time(command->event, CL_PROFILING_COMMAND_QUEUED, &queued) &&
        read_time(command->event, CL_PROFILING_COMMAND_START, &start) &&
        read_time(command->event, CL_PROFILING_COMMAND_END, &end) && start >= queued) {
        offset_observe(&clock->offset, work->enqueued_ns, queued, command->returned_ns);
        work->start_ns = start + (uint64_t)clock->offset.ns;
        work->end_ns = end + (uint64_t)clock->offset.ns;
    }
    sonde_device_executed(opencl_runtime, work);
}

static void settle_queue(void *state, void *unused)
{
    struct queue *queue = state;
    struct command *before = NULL;
    for (struct command **link = &queue->first; *link;) {
        struct command *command = *link;
        cl_int status = CL_QUEUED;
        next.clGetEventInfo(command->event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status,
                            &status, NULL);
        if (status > CL_COMPLETE && !queue->is_out_of_order)
            return;
        if (status > CL_COMPLETE) {
            before = command;
            link = &command->next;
            continue;
        }
        if (status == CL_COMPLETE) /* one that failed stays without a completion */
            record_times(command);
        *link = command->next;
        queue->last = *link ? queue->last : before;
        next.clReleaseEvent(command->event);
        free(command);
    }
    if (!queue->first && queue->counted.references == 0)
        table_remove(&queues, queue->counted.head.handle);
}

void completions_settle(void)
{
    LOCKED();
    table_each(&queues, settle_queue, NULL);
}

void enqueue_begin(struct enqueue *enqueue, cl_event *programs_event)
{
    enqueue->event = programs_event ? programs_event : &enqueue->own_event;
    enqueue->work.size = sizeof enqueue->work;
    enqueue->work.correlation = gpu_correlations(1);
    enqueue->work.enqueued_ns = sonde_device_now();
}

cl_int enqueue_end(struct enqueue *enqueue, cl_int error)
{
    uint64_t now = sonde_device_now();
    sonde_device_work *work = &enqueue->work;
    if (enqueue->blocking_call && error == CL_SUCCESS)
        gpu_waited(opencl_runtime, enqueue->blocking_call, work->enqueued_ns);
    LOCKED();
    struct queue *queue = table_find(&queues, HANDLE(enqueue->queue));
    work->queue = queue ? queue->number : 0;
    if (error != CL_SUCCESS && work->kind == SONDE_WORK_KERNEL) {
        char words[32];
        snprintf(words, sizeof words, "error %d", error);
        gpu_rejected(opencl_runtime, work, "clEnqueueNDRangeKernel", words);
    }
    struct command *command = queue && error == CL_SUCCESS ? malloc(sizeof *command) : NULL;
    if (!command) {
        if (error == CL_SUCCESS && enqueue->own_event)
            next.clReleaseEvent(enqueue->own_event);
        return error;
    }
    if (!enqueue->own_event)
        next.clRetainEvent(*enqueue->event);
    work->agent = queue->agent;
    sonde_device_enqueued(opencl_runtime, work);
    *command = (struct command){NULL, *enqueue->event, *work, now};
    *(queue->last ? &queue->last->next : &queue->first) = command;
    queue->last = command;
    if (enqueue->blocking_call || work->correlation % COMMANDS_PER_LOOK == 0)
        completions_settle();
    return error;
}
