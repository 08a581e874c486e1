/* What a trace shows of the inputs of the first node that is not finite. */
#ifndef TOOL_TENSORS_INPUT_CHECKS_H
#define TOOL_TENSORS_INPUT_CHECKS_H

#include "tool/model/trace.h"

struct input_check {
    bool is_known;     /* the trace says what the node read; else the rest is zero */
    bool reads_unseen; /* values that no node of its pass made */
    const struct graph_node *unrecorded;      /* an input whose values the trace lacks, or NULL */
    const struct graph_node *past_f16;        /* one that the op may have rounded to Inf, or NULL */
    VECTOR(const struct graph_node *) inputs; /* behind any write to a cache */
};

struct input_checks;

struct input_checks *input_checks_begin(struct trace *trace);

/* Once the trace has been read. */
struct input_check check_inputs(const struct input_checks *checks, uint64_t process,
                                const struct values_event *row);

#endif
