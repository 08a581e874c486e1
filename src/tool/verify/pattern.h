/* Says what a wrong op's error looks like. */
#ifndef TOOL_VERIFY_PATTERN_H
#define TOOL_VERIFY_PATTERN_H

#include "tool/verify/comparison.h"

struct pattern {
    const char *name; /* nan, overflow, weight, factor, swapped, tail, columns, rows or scattered */
    const char *words; /* sentences */
};

/* The worst comparison comes first. */
struct pattern pattern_of(struct reference *reference, const comparisons *made);

#endif
