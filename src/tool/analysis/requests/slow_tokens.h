/* The slowest tokens, and what took longer in each than in the others. */
#ifndef TOOL_ANALYSIS_REQUESTS_SLOW_TOKENS_H
#define TOOL_ANALYSIS_REQUESTS_SLOW_TOKENS_H

#include "tool/analysis/analysis.h"
#include "tool/analysis/requests/token_waits.h"

struct slow_tokens;

/* Tokens that mostly waited for another request's prompt are the subject of `stalled`. */
struct slow_tokens *slow_tokens_begin(const struct analysis *analysis, bool leaves_out_stalls);
void slow_tokens_table(struct slow_tokens *slow);

struct slowest_token {
    struct token token;
    const char *cause; /* or NULL */
    uint64_t cause_ns; /* over a part's mean in the other tokens, or a wait's median */
    unsigned wait;     /* the kind that the cause is, or WAIT_LIMIT */
    bool is_between_calls;
};

typedef VECTOR(struct slowest_token) slowest_tokens;

/* The slowest first. So that one cause hides no other, they include the slowest for each kind of
 * wait, and the slowest that did not mostly wait. A token may come twice. */
slowest_tokens slow_tokens_slowest(const struct slow_tokens *slow);

/* Of the tokens that took a pass: without the further ones of an accepted draft. */
struct distribution *slow_tokens_latencies(struct slow_tokens *slow);

#endif
