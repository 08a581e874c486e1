/* Says where a wrong op's wrong values lie, among those that were compared. */
#ifndef TOOL_VERIFY_SPREAD_H
#define TOOL_VERIFY_SPREAD_H

#include "tool/verify/comparison.h"

/* The names are nan, overflow, weight, factor, tail, mask, swapped, columns, rows, everywhere and
 * scattered. */
struct pattern {
    const char *name;
    const char *words; /* sentences */
};

/* Of the node with the worst comparison, which comes first. */
struct pattern spread_of(const struct graph *graph, const comparisons *made);

#endif
