/* Speculative decoding over all requests: what was accepted, and whether it paid. */
#ifndef TOOL_ANALYSIS_REQUESTS_SPECULATION_H
#define TOOL_ANALYSIS_REQUESTS_SPECULATION_H

#include "tool/analysis/analysis.h"

struct speculation *speculation_begin(const struct analysis *analysis);

/* These go by `analysis->speculation`, and may be called while the trace is being read. */

/* With a headline for each model that speculates. */
void speculation_facts(const struct analysis *analysis);
void speculation_findings(const struct analysis *analysis);

/* Adds tables.draft_positions, if anything was drafted. */
void speculation_table(const struct analysis *analysis);

#endif
