/* Findings about the recording itself: what is missing from a trace, and why. */
#ifndef TOOL_ANALYSIS_HEALTH_H
#define TOOL_ANALYSIS_HEALTH_H

#include "tool/result/result.h"
#include "tool/trace/trace.h"

void health_findings(const struct trace *trace, struct result *result);

#endif
