/* Each request's tokens: those that the model was fed, and those that were sampled. */
#ifndef TOOL_MODEL_REQUEST_TOKENS_H
#define TOOL_MODEL_REQUEST_TOKENS_H

#include "tool/model/trace.h"

enum {
    LOGITS_KEPT = 5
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
    bool is_known;
    uint64_t first_position; /* past 0 where a server had the rest cached */
    uint64_t prompt_end;
    uint64_t end;
    bool has_ids;
    VECTOR(int64_t) fed; /* from first_position on */
    VECTOR(struct sampled_token) sampled;
    VECTOR(struct top_logits) logits;
};

struct requests {
    VECTOR(struct request_tokens) all; /* by number */

    struct map sequence_keys;
    VECTOR(int64_t) latest; /* request + 1, by sequence */
    struct map own_keys;    /* a process, and its own number for a request */
    VECTOR(uint32_t) by_own_key;
};

struct requests *requests_begin(struct trace *trace);

/* Reads a trace, and returns the value of FOLLOW_VARIABLE for it. */
const char *tokens_to_follow(const char *path);

#endif
