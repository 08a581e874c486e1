/* What took a run's time. */
#ifndef TOOL_ANALYSIS_REPORT_TIME_SPENT_H
#define TOOL_ANALYSIS_REPORT_TIME_SPENT_H

#include "tool/analysis/analysis.h"

/* Says so in the second headline, for all models together. Adds nothing if no model ran. */
void add_time_spent(const struct analysis *analysis);

#endif
