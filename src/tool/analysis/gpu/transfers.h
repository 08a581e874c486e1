/* The copies between the host and the devices, and among those. */
#ifndef TOOL_ANALYSIS_GPU_TRANSFERS_H
#define TOOL_ANALYSIS_GPU_TRANSFERS_H

#include "tool/analysis/analysis.h"

struct transfers *transfers_begin(const struct analysis *analysis);

/* Adds tables.transfers, by phase and direction, and tables.transferred_tensors. */
void transfers_tables(struct transfers *transfers);

#endif
