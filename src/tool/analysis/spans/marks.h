/* Counters, instants and flows, by name. */
#ifndef TOOL_ANALYSIS_SPANS_MARKS_H
#define TOOL_ANALYSIS_SPANS_MARKS_H

#include "tool/analysis/analysis.h"

struct marks;

struct marks *marks_begin(const struct analysis *analysis);

/* Returns whether there were any. */
bool marks_tables(const struct analysis *analysis, const struct marks *marks);

#endif
