/* Each request's tokens: those that the model was fed, and those that were sampled. */
#ifndef TOOL_MODEL_REQUEST_TOKENS_H
#define TOOL_MODEL_REQUEST_TOKENS_H

#include "tool/model/trace.h"

enum {
    LOGITS_KEPT = 5,
    MOST_REQUESTS_KEPT = 1 << 16
};

/* The largest logits for one position. */
struct top_logits {
    uint64_t position;
    size_t count;
    int64_t tokens[LOGITS_KEPT];
    float values[LOGITS_KEPT];
};

struct sampled_token {
    uint64_t position; /* of the logits that it came from */
    int64_t id;        /* UNKNOWN under --no-text */
    struct text text;
};

struct request_tokens {
    bool is_known; /* not one that the selection leaves out */
    uint16_t model;
    struct process_id process;
    uint64_t start;
    uint64_t cached_tokens;
    uint64_t prompt_end;
    bool is_prompt_cut; /* it was cancelled before its prompt's end */
    bool has_ids;
    token_ids fed;     /* by position; UNKNOWN for a cached one that was never seen */
    token_ids encoded; /* the prompt, where an encoder reads it, as T5's does */
    VECTOR(struct sampled_token) sampled;
    VECTOR(struct top_logits) logits;
};

struct requests {
    VECTOR(struct request_tokens) all; /* by number */
    size_t known;
};

struct requests *requests_begin(struct trace *trace);

#endif
