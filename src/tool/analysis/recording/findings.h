/* Findings about the recording itself: what is missing from a trace, and why. */
#ifndef TOOL_ANALYSIS_RECORDING_FINDINGS_H
#define TOOL_ANALYSIS_RECORDING_FINDINGS_H

#include "tool/model/trace.h"
#include "tool/result/result.h"

void recording_findings(const struct trace *trace, struct result *result);

/* These say so if the recording still runs, and if one that will replace it does. */
void live_trace_finding(const struct trace *trace, struct result *result);
void earlier_trace_finding(const struct trace *trace, struct result *result);

#endif
