/* Says which phase, token and request each sampled call stack belongs to.
 *
 * A sample has only a thread and a time. It is laid over that thread's *work*: its passes, its
 * sampling steps, its loads and its clients. The time before a pass or a sampling step belongs to
 * that work if its request was already under way. What falls within a graph is left out. */
#ifndef TOOL_MODEL_SAMPLES_H
#define TOOL_MODEL_SAMPLES_H

#include "tool/model/call_tree.h"
#include "tool/model/trace.h"

/* The phases, and after them what a thread does for no pass. */
enum {
    SAMPLED_LOAD = PHASE_LIMIT,
    SAMPLED_CLIENT, /* a server's thread reads a request or answers it */
    SAMPLED_PHASE_LIMIT
};

struct sample_place {
    unsigned phase;
    struct place place;
    int64_t request; /* UNKNOWN for none, and for work that several share */
};

struct stack_sample {
    struct sample_place where;
    uint32_t frame;
    uint64_t ns;
    bool is_between_calls; /* in the time before its work */
};

struct samples_sink {
    void *state;
    /* Long after the events around it. Each thread's come in order. */
    void (*on_sample)(void *state, const struct stack_sample *sample);
    /* So long did one piece of work last, with the time before it, while samples were taken. */
    void (*on_elapsed)(void *state, const struct sample_place *where, uint64_t ns);
};

struct samples {
    bool were_taken;
    struct stack_sampling_event counts;
    struct call_tree calls;
    struct placing *placing;
};

struct samples *samples_begin(struct trace *trace, struct samples_sink sink);

/* After the reading: tells of the samples that are left. */
void samples_finish(struct samples *samples);

const char *sampled_phase_name(unsigned phase);

#endif
