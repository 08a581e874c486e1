#include "tool/analysis/bottlenecks/bottlenecks.h"

static void finish(const struct analysis *analysis, void *state)
{
}

const struct detector fallback_detector = {NULL, finish};
