/* Where allocations come from, estimated from their sampled stacks. */
#ifndef TOOL_ANALYSIS_HEAP_SITES_H
#define TOOL_ANALYSIS_HEAP_SITES_H

#include "tool/analysis/analysis.h"

struct sites;

struct sites *sites_begin(const struct analysis *analysis);
void sites_tables(struct sites *sites);

/* The site whose live bytes rose most from the first decode pass to the last pass, and by how many.
 * NULL if none rose by `least`. */
const char *sites_most_grown(const struct sites *sites, double least, double *bytes);

#endif
