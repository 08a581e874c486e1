/* Where in the inference a process stands, at the present moment of a reading. */
#ifndef TOOL_MODEL_STANDING_H
#define TOOL_MODEL_STANDING_H

#include "tool/model/trace.h"

struct standing {
    uint64_t tid; /* of the thread that the rest is about, or 0 */
    struct place place;
    bool is_in_pass;
    bool is_loading; /* a model, or warming it up */
    bool is_on_device;
    uint64_t tokens;   /* of the open pass */
    int64_t request;   /* the first of that pass, or else of the one before; or UNKNOWN */
    uint64_t requests; /* in that pass */
    uint32_t node;     /* or 0 */
    uint32_t span;     /* the name of the innermost stage or step, or 0 */
    uint32_t backend;  /* the name of the open split, or 0 */
    int64_t layer;
};

/* For an observer. With a `tid` of 0, it is about the thread that ran the latest pass. */
struct standing trace_standing(const struct trace *trace, const struct process *process,
                               uint64_t tid);

#endif
