/* The table of spans, which the summary shares. */
#ifndef TOOL_ANALYSIS_SPANS_SPANS_H
#define TOOL_ANALYSIS_SPANS_SPANS_H

#include "tool/analysis/analysis.h"

struct span_totals;

struct span_totals *span_totals_begin(const struct analysis *analysis);

/* Adds tables.spans. */
struct table *spans_table(const struct analysis *analysis, struct span_totals *totals);

#endif
