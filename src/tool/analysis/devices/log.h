/* The runtimes' calls and packets, in order of time. */
#ifndef TOOL_ANALYSIS_DEVICES_LOG_H
#define TOOL_ANALYSIS_DEVICES_LOG_H

#include "tool/analysis/analysis.h"

struct device_log *device_log_begin(const struct analysis *analysis);
void device_log_tables(const struct analysis *analysis, struct device_log *log);

#endif
