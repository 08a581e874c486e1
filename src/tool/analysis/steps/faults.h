/* Findings about what the engine's checks found wrong. */
#ifndef TOOL_ANALYSIS_STEPS_FAULTS_H
#define TOOL_ANALYSIS_STEPS_FAULTS_H

#include "tool/model/trace.h"
#include "tool/result/result.h"

/* One for each kind: its first, and how many followed. With `origin_is_named`, none for NaN and
 * Inf. */
void fault_findings(const struct trace *trace, bool origin_is_named, struct result *result);

/* The message with its detail and its cause, and no full stop. */
const char *fault_words(const struct fault_event *fault);

#endif
