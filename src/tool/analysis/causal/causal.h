/* The two sources of the causal view. Both fill the same table. */
#ifndef TOOL_ANALYSIS_CAUSAL_CAUSAL_H
#define TOOL_ANALYSIS_CAUSAL_CAUSAL_H

#include "tool/analysis/analysis.h"
#include "tool/analysis/causal/experiments.h"

/* A row has: name, speedup, gain, low, high, confidence, pairs, total_ns. */

struct what_if *what_if_begin(const struct analysis *analysis, double speedup);
void what_if_finish(struct what_if *what_if, struct table *table);

void predict_from_experiments(const struct analysis *analysis, experiments *list,
                              struct table *table);

#endif
