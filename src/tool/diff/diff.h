/* Compares two runs in the order that a person should: settings, weights, prompts, tensors, logits,
 * sampled tokens, and then the time. */
#ifndef TOOL_DIFF_DIFF_H
#define TOOL_DIFF_DIFF_H

#include "tool/result/result.h"

struct diff_request {
    const char *a;
    const char *b;
    const char *baseline; /* these two may be NULL */
    const char *map;
    double tolerance;
    bool ignores_weights;
    size_t top;
};

/* Each is worse than those before it, but the last. */
enum verdict {
    VERDICT_IDENTICAL,
    VERDICT_NOISE,
    VERDICT_DIVERGED,
    VERDICT_INCOMPARABLE
};

struct result *diff(const struct diff_request *request, enum verdict *verdict);

#endif
