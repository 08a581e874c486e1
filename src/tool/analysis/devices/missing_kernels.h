/* kernels-missing: a device was given work, and none of its kernels were recorded, or no more. */
#ifndef TOOL_ANALYSIS_DEVICES_MISSING_KERNELS_H
#define TOOL_ANALYSIS_DEVICES_MISSING_KERNELS_H

#include "tool/analysis/devices/roster.h"

struct missing_kernels *missing_kernels_begin(struct roster *roster);

/* After the findings about probes. Returns whether it added its own, which then also explains the
 * work that has no completion. */
bool missing_kernels_report(const struct analysis *analysis, const struct missing_kernels *missing);

#endif
