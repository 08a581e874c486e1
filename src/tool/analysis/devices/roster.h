/* The runtimes, agents and queues of a trace. */
#ifndef TOOL_ANALYSIS_DEVICES_ROSTER_H
#define TOOL_ANALYSIS_DEVICES_ROSTER_H

#include "core/format/device.h"
#include "tool/analysis/analysis.h"

/* A runtime in one process. */
struct runtime {
    uint64_t pid;
    struct runtime_event about;
    bool is_described;
    unsigned fidelity; /* the weakest that it claimed */
    uint64_t events;   /* 0 if only the dictionary names it */
    int64_t shut_down_at;
};

struct agent {
    uint32_t runtime;
    uint64_t handle;
    struct text kind;
    struct text name;
    uint64_t kernels;
};

struct queue {
    uint32_t runtime;
    uint64_t id;
    int64_t agent; /* its number, or UNKNOWN */
    int64_t size;
    uint64_t doorbells;
    uint64_t packets;
    uint64_t validated;
    uint64_t rejected;
    uint64_t retired; /* without running */
    uint64_t kernels;
    uint64_t copies;
};

struct roster {
    struct trace *trace;
    struct map runtime_keys;
    VECTOR(struct runtime) runtimes;
    struct map agent_keys;
    VECTOR(struct agent) agents;
    struct map queue_keys;
    VECTOR(struct queue) queues;
    VECTOR(struct gpu_probe_event) probes;
    VECTOR(struct unsupported_event) unsupported; /* the first few that differ */
    uint64_t rejections;
    struct dispatch_rejected_event first_rejection;
    uint64_t first_rejection_time;
};

/* The kinds of event that a runtime logs. 0 ends the list. */
extern const enum event_kind DEVICE_LOG_KINDS[];

struct roster *roster_begin(struct trace *trace);

/* Each gives a number in the roster. Past a limit, all further ones share the last. */
uint32_t roster_runtime(struct roster *roster, const struct track *track, struct text name);
uint32_t roster_agent_of(struct roster *roster, const struct execution *execution);

#endif
