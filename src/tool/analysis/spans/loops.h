/* The table of a loop's phases, which the summary shares. */
#ifndef TOOL_ANALYSIS_SPANS_LOOPS_H
#define TOOL_ANALYSIS_SPANS_LOOPS_H

#include "tool/analysis/analysis.h"

struct loops;

struct loops *loops_begin(const struct analysis *analysis);

/* Adds tables.phases. */
struct table *phases_table(const struct analysis *analysis, struct loops *loops);

#endif
