/* Cuts a graph where that leaves its fusions whole. */
#ifndef TOOL_VERIFY_GROUPS_H
#define TOOL_VERIFY_GROUPS_H

#include "tool/verify/graph.h"

/* The group that begins with this computed node. */
struct group group_at(const struct graph *graph, size_t first);

#endif
