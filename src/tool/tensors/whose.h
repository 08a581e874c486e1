/* Says in a finding which model, process and request it is of. */
#ifndef TOOL_TENSORS_WHOSE_H
#define TOOL_TENSORS_WHOSE_H

#include "tool/model/trace.h"
#include "tool/result/result.h"

struct whose {
    uint16_t model;
    struct process_id process;
    int64_t request; /* or UNKNOWN */
};

/* " That is in request 3, model tiny, rank 1.", with only what the trace has several of. */
const char *whose_words(const struct trace *trace, struct whose whose);

/* Adds model, rank, pid and request. */
void add_whose(struct finding *finding, const struct trace *trace, struct whose whose);

#endif
