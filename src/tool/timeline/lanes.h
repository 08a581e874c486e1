/* What the parts of the timeline share. */
#ifndef TOOL_TIMELINE_LANES_H
#define TOOL_TIMELINE_LANES_H

#include "core/format/public_event.h"
#include "tool/base/reorder.h"
#include "tool/timeline/slice.h"

/* What tells a group of sibling lanes from others. */
struct lane_key {
    uint64_t kind;
    uint64_t process; /* its number */
    uint64_t numbers[3];
};

struct sibling {
    const struct timeline_lane *lane;
    uint64_t free_from;
};

struct lane_group {
    struct timeline_lane model; /* of its lanes; the kind is set, and a name must be given */
    VECTOR(struct sibling) siblings;
};

struct timeline_process {
    uint32_t pid;
    struct text name;
};

struct thread_lane {
    const struct timeline_lane *lane;
    VECTOR(size_t) begun; /* their places among the open spans */
    struct known_thread {
        uint64_t process;
        uint32_t tid;
        uint32_t name;
    } about;
};

struct request_slice {
    struct slice slice; /* without a lane while there is none */
    uint64_t number;
};

struct timeline {
    struct trace *trace;
    struct window window;
    struct timeline_sink sink;
    uint32_t lanes;
    struct map group_keys;
    VECTOR(struct lane_group *) groups;
    struct map process_keys;
    VECTOR(struct timeline_process) processes;
    struct map tids;
    VECTOR(struct thread_lane) threads;    /* by serial */
    VECTOR(struct request_slice) requests; /* by lane */
    VECTOR(struct text) kernel_names;      /* demangled, by name */
    struct reorder executions;
    uint64_t flows;
    struct public_event event;
};

#define TELL(timeline, hook, ...) \
    if ((timeline)->sink.hook)    \
    (timeline)->sink.hook((timeline)->sink.state, __VA_ARGS__)

struct timeline_process *timeline_process(struct timeline *timeline, uint64_t number);
struct lane_group *lane_group(struct timeline *timeline, struct lane_key key);

/* The first of a group's lanes. */
const struct timeline_lane *group_lane(struct timeline *timeline, struct lane_group *group);

/* Tells a slice with no children, on the first of the lanes that is free. */
void group_add(struct timeline *timeline, struct lane_group *group, struct slice slice);

/* The first notes what the second needs, which may be called after the thread has ended. */
struct thread_lane *thread_known(struct timeline *timeline, const struct track *track);
const struct timeline_lane *thread_lane(struct timeline *timeline, uint64_t serial);

/* Each adds its observers. */
void follow_threads(struct timeline *timeline);
void follow_inference(struct timeline *timeline);
void finish_inference(struct timeline *timeline);

#endif
