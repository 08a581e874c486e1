/* A run against the memory bandwidth of its GPU. */
#ifndef TOOL_ANALYSIS_ROOFLINE_DEVICE_H
#define TOOL_ANALYSIS_ROOFLINE_DEVICE_H

#include "tool/analysis/operations/node_totals.h"

/* In bytes a second. 0 unless it is known, and the same for every card that ran kernels. */
uint64_t device_peak(const struct analysis *analysis);

/* Adds the facts and the headline on decode's kernels. Returns whether they have a rate. */
bool add_device_bandwidth(const struct analysis *analysis, const struct node_totals *totals);

#endif
