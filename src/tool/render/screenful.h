/* A result as text that fits a screen. */
#ifndef TOOL_RENDER_SCREENFUL_H
#define TOOL_RENDER_SCREENFUL_H

#include "tool/result/result.h"

struct screenful {
    struct text text; /* with a mark where the style changes: see terminal.h */
    bool is_whole;    /* no row that would be shown elsewhere is left out, and no hint */
};

/* Leaves rows and hints out of the result until it fits. On a tiny screen it may still not. */
struct screenful screenful_of(struct result *result, size_t width, size_t height);

#endif
