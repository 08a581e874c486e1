/* Where allocations come from, estimated from their sampled stacks. */
#ifndef TOOL_ANALYSIS_HEAP_SITES_H
#define TOOL_ANALYSIS_HEAP_SITES_H

#include "tool/analysis/analysis.h"

struct sites;

struct sites *sites_begin(const struct analysis *analysis);
void sites_tables(struct sites *sites);

#endif
