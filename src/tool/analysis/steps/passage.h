/* One pass, told as numbered steps. */
#ifndef TOOL_ANALYSIS_STEPS_PASSAGE_H
#define TOOL_ANALYSIS_STEPS_PASSAGE_H

#include "tool/analysis/analysis.h"
#include "tool/model/steps/steps.h"

struct passage passage_of(const struct analysis *analysis, const struct step_list *pass);

/* From 1 to 8. The parts of a block have the block's. */
int step_number(enum step step);

#endif
