/* What each request in flight is doing, as far as a growing file has been read. */
#ifndef TOOL_MODEL_PROGRESS_H
#define TOOL_MODEL_PROGRESS_H

#include "tool/model/trace.h"

enum request_state {
    STATE_QUEUED,
    STATE_LOADING, /* it waits for its model */
    STATE_PREFILL,
    STATE_DECODING,
    STATE_STALLED,  /* behind another request's prompt */
    STATE_PREEMPTED /* it waits for room to compute its cache again */
};

struct progress_of_request {
    struct request request; /* its numbers alone */
    enum request_state state;
    /* Each of these may be UNKNOWN. */
    int64_t prompt_length; /* with what was cached */
    int64_t stalled_by;
    int64_t layer; /* that the pass for its prompt has reached */
};

typedef VECTOR(struct progress_of_request) requests_in_flight;

/* For an observer. Those that run come first, and each kind in the order of arrival. */
requests_in_flight trace_progress(const struct trace *trace);

/* For an observer: whether some process is loading a model, or warming it up. */
bool trace_is_loading(const struct trace *trace);

#endif
