/* Follows each block of device memory from its allocation to its free. */
#ifndef TOOL_ANALYSIS_DEVICES_MEMORY_H
#define TOOL_ANALYSIS_DEVICES_MEMORY_H

#include "tool/analysis/devices/roster.h"

struct device_memory *device_memory_begin(struct roster *roster);

/* Adds the facts, and the findings `device-leak` and `double-free`. */
void device_memory_finish(const struct analysis *analysis, struct device_memory *memory);

void device_memory_table(const struct analysis *analysis, const struct device_memory *memory);

#endif
