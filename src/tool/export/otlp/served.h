/* Each request that a program served, once it is over. */
#ifndef TOOL_EXPORT_OTLP_SERVED_H
#define TOOL_EXPORT_OTLP_SERVED_H

#include "tool/timeline/window.h"

struct served_fault {
    struct fault_event fault;
    uint64_t time;
};

struct served {
    uint64_t number;
    uint32_t pid;
    struct model_event model; /* zeroed if it is not known */
    uint64_t start;
    uint64_t prefill_end;
    uint64_t first_token; /* 0 without one */
    uint64_t end;
    bool has_prefill;
    uint64_t prompt_tokens; /* that were computed */
    uint64_t cached_tokens;
    uint64_t sampled_tokens;
    uint64_t decoded_tokens;
    string_builder prompt; /* these two only if text is wanted */
    string_builder output;
    VECTOR(struct served_fault) faults; /* the first of each kind */
};

struct served_sink {
    void (*take)(void *state, const struct served *request);
    void *state;
    struct window window;
    bool wants_text;
};

struct serving *serving_begin(struct trace *trace, struct served_sink sink);
void serving_finish(struct serving *serving);

#endif
