/* The slowest tokens, and what took longer in each than in the others. */
#ifndef TOOL_ANALYSIS_REQUESTS_SLOW_TOKENS_H
#define TOOL_ANALYSIS_REQUESTS_SLOW_TOKENS_H

#include "tool/analysis/analysis.h"

struct slow_tokens;

struct slow_tokens *slow_tokens_begin(const struct analysis *analysis);
void slow_tokens_table(struct slow_tokens *slow);

struct slowest_token {
    struct token token; /* zeroed if there is none */
    const char *cause;  /* or NULL */
};

struct slowest_token slow_tokens_slowest(const struct slow_tokens *slow);

#endif
