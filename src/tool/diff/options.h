/* What a comparison is asked for, and the answers that it can give. */
#ifndef TOOL_DIFF_OPTIONS_H
#define TOOL_DIFF_OPTIONS_H

#include "tool/model/selection.h"

struct diff_options {
    const char *a;
    const char *b;
    const char *baseline; /* these two may be NULL */
    const char *map;
    double tolerance;
    bool ignores_weights;
    size_t top;
    struct selection selection;
};

/* Each is worse than those before it, but the last. */
enum verdict {
    VERDICT_IDENTICAL,
    VERDICT_NOISE,
    VERDICT_DIVERGED,
    VERDICT_INCOMPARABLE
};

#endif
