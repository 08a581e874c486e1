/* What the parts of the OpenCL layer share. */
#ifndef TARGET_PROBES_OPENCL_OPENCL_H
#define TARGET_PROBES_OPENCL_OPENCL_H

#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>

#include "target/probes/gpu/gpu.h"
#include "target/probes/gpu/table.h"

extern cl_icd_dispatch next;

/* Of the first device that was used, or NULL. */
extern sonde_runtime *opencl_runtime;

struct command;

/* What the program holds references to. */
struct counted {
    struct entry head;
    unsigned references;
};

struct queue {
    struct counted counted;
    uint64_t number;
    uint64_t agent;
    bool hides_profiling; /* which the program did not ask for */
    bool is_out_of_order;
    struct command *first; /* that has not been seen to complete */
    struct command *last;
};

/* Each sets the functions that it stands in for. */
void wrap_queues(cl_icd_dispatch *own);
void wrap_commands(cl_icd_dispatch *own);
void wrap_memory(cl_icd_dispatch *own);

/* layer.c: under the lock. */
void count_reference(struct table *table, const void *handle);

/* Returns the state if that was its last reference. */
void *drop_reference(struct table *table, const void *handle);

/* queues.c: under the lock. */
extern struct table queues;

/* completions.c */

/* From before a call that enqueues to after it. */
struct enqueue {
    sonde_device_work work;
    cl_command_queue queue;
    cl_event *event; /* to pass on */
    cl_event own_event;
    const char *blocking_call; /* or NULL */
};

void enqueue_begin(struct enqueue *enqueue, cl_event *programs_event);
cl_int enqueue_end(struct enqueue *enqueue, cl_int error);

/* Records the commands that have completed. */
void completions_settle(void);

#endif
