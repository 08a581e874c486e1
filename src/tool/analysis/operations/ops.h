/* The table of operations, which the summary shares. */
#ifndef TOOL_ANALYSIS_OPERATIONS_OPS_H
#define TOOL_ANALYSIS_OPERATIONS_OPS_H

#include "tool/analysis/operations/node_totals.h"

/* The nodes with one op, weight role and backend. */
struct op_group {
    const struct graph_node *example;
    struct tally tally;
};

typedef VECTOR(struct op_group) op_groups;

/* The slowest first. */
op_groups ops_by_group(const struct node_totals *totals, enum phase phase);

/* Adds tables.ops. */
struct table *ops_table(const struct analysis *analysis, const struct node_totals *totals);

/* Adds a shorter table of one phase, which only people get. */
void ops_digest(const struct analysis *analysis, const struct node_totals *totals, enum phase phase,
                size_t rows);

#endif
