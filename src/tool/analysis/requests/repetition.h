/* The finding `loop`: output that repeats itself without end. */
#ifndef TOOL_ANALYSIS_REQUESTS_REPETITION_H
#define TOOL_ANALYSIS_REQUESTS_REPETITION_H

#include "tool/analysis/analysis.h"

struct repetition *repetition_begin(const struct analysis *analysis);

/* Adds the finding, if any. Returns how many tokens were looked at. */
uint64_t repetition_finish(const struct analysis *analysis, struct repetition *repetition);

#endif
