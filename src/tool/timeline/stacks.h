/* Time by path of nested slices, as a flame graph shows it. */
#ifndef TOOL_TIMELINE_STACKS_H
#define TOOL_TIMELINE_STACKS_H

#include "tool/timeline/timeline.h"

/* A root is a thread or a queue. A graph's nodes are merged by operation and weight. */
struct frame {
    uint32_t parent; /* before it in the list; frame 0 is above the roots */
    const char *name;
    const char *category;
    uint16_t model; /* of a pass, whose name has it if several ran */
    uint64_t total_ns;
    uint64_t self_ns;
};

typedef VECTOR(struct frame) frames;

struct stacks *stacks_begin(struct trace *trace, struct window window);
const frames *stacks_finish(struct stacks *stacks);

#endif
