/* How much of the kernels' time is tied to ggml's ops. */
#ifndef TOOL_ANALYSIS_DEVICES_TIES_H
#define TOOL_ANALYSIS_DEVICES_TIES_H

#include "tool/analysis/analysis.h"

struct kernel_ties *kernel_ties_begin(const struct analysis *analysis);
void kernel_ties_finish(const struct analysis *analysis, const struct kernel_ties *ties);

#endif
