/* What a thread was doing, as an unbroken series of tasks. */
#ifndef TOOL_ANALYSIS_DEVICES_HOST_H
#define TOOL_ANALYSIS_DEVICES_HOST_H

#include "tool/model/trace.h"

enum host_task {
    HOST_PROGRAM, /* between its calls of the runtime */
    HOST_PASS,    /* whatever in a pass is none of the others */
    HOST_BUILD,
    HOST_LAUNCH,
    HOST_COMPUTE, /* a split on the CPU */
    HOST_COPY,
    HOST_WAIT,
    HOST_SAMPLE,
    HOST_DRAFT,
    HOST_TASKS
};

/* It began when the thread's turn before ended. */
struct host_turn {
    uint64_t end;
    struct place place; /* without a token, between the calls */
    enum host_task task;
    bool continues; /* its pass decodes for a request that the thread has been at work on */
};

struct host_thread {
    uint64_t told_until;
    uint64_t last_request; /* + 1 */
};

typedef void host_listener(void *state, const struct track *track, const struct host_turn *turn);

/* For an observer's `on_stage`. Tells the turns up to the end of the span. */
void host_follow(struct host_thread *thread, const struct trace *trace, const struct track *track,
                 const struct span *span, host_listener *listen, void *state);

#endif
