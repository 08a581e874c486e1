/* Time by kernel. */
#ifndef TOOL_ANALYSIS_DEVICES_KERNELS_H
#define TOOL_ANALYSIS_DEVICES_KERNELS_H

#include "tool/analysis/analysis.h"

struct kernel_totals *kernel_totals_begin(const struct analysis *analysis);
struct table *kernels_table(const struct analysis *analysis, struct kernel_totals *totals);

#endif
