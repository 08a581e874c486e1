/* Whether a report's figures mix several settings, as those of `llama-bench -t 1,2` do. */
#ifndef TOOL_ANALYSIS_RECORDING_SWEEP_H
#define TOOL_ANALYSIS_RECORDING_SWEEP_H

#include "tool/analysis/analysis.h"

struct sweep *sweep_begin(const struct analysis *analysis);

/* If they do, adds a headline and the fact `mixes_settings`. */
void sweep_finish(const struct analysis *analysis);

#endif
