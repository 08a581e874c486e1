/* The table of operations, which the summary shares. */
#ifndef TOOL_ANALYSIS_OPS_H
#define TOOL_ANALYSIS_OPS_H

#include "tool/analysis/node_totals.h"

/* Adds tables.ops. */
struct table *ops_table(const struct analysis *analysis, const struct node_totals *totals);

/* Adds a shorter table of one phase, which only people get. */
void ops_digest(const struct analysis *analysis, const struct node_totals *totals, enum phase phase,
                size_t rows);

#endif
