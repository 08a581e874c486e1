/* How long the thread that made a token waited, and for what. These times overlap the token's
 * operations and stages, but for what is `left_out` of those. */
#ifndef TOOL_ANALYSIS_REQUESTS_TOKEN_WAITS_H
#define TOOL_ANALYSIS_REQUESTS_TOKEN_WAITS_H

#include "tool/model/trace.h"

/* The kinds of wait are the reasons to be off the CPU, and this one. */
enum {
    WAIT_AT_BARRIER = OFF_CPU_LIMIT,
    WAIT_LIMIT
};

struct waits {
    uint64_t ns[WAIT_LIMIT];
    uint64_t left_out;
};

struct token_waits;

struct token_waits *token_waits_begin(struct trace *trace);

/* At least so much. The token must have a latency. */
struct waits token_waits_of(struct token_waits *all, const struct token *token);

/* "waiting for a CPU" */
const char *wait_name(unsigned kind);

#endif
