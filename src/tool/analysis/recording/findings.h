/* Findings about the recording itself: what is missing from a trace, and why. */
#ifndef TOOL_ANALYSIS_RECORDING_FINDINGS_H
#define TOOL_ANALYSIS_RECORDING_FINDINGS_H

#include "tool/model/trace.h"
#include "tool/result/result.h"

void recording_findings(const struct trace *trace, struct result *result);

/* Says so if the recording still runs, or one that will replace it does. */
void running_findings(const struct trace *trace, struct result *result);

#endif
