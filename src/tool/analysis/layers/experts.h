/* How a mixture's tokens were spread over its experts. */
#ifndef TOOL_ANALYSIS_LAYERS_EXPERTS_H
#define TOOL_ANALYSIS_LAYERS_EXPERTS_H

#include "tool/analysis/analysis.h"

struct expert_loads *expert_loads_begin(const struct analysis *analysis);

/* Adds nothing for a model without experts. */
void expert_loads_finish(const struct analysis *analysis, struct expert_loads *loads);

#endif
