/* What a report says of a recording that is made with --keep. */
#ifndef TOOL_ANALYSIS_RECORDING_HISTORY_H
#define TOOL_ANALYSIS_RECORDING_HISTORY_H

#include "tool/analysis/analysis.h"

/* Says which figures rest on a sample, and how far back the rest reaches. */
void history_facts(const struct analysis *analysis);

/* After all other findings, since it adds those of the reduced parts to them. */
void history_findings(const struct analysis *analysis);

#endif
