/* What `sonde record --verify` found. */
#ifndef TOOL_ANALYSIS_VERIFICATION_VERIFICATION_H
#define TOOL_ANALYSIS_VERIFICATION_VERIFICATION_H

#include "tool/analysis/analysis.h"

struct verification *verification_begin(const struct analysis *analysis);

/* Adds the facts, a headline and the findings, if the run was verified. */
void verification_finish(const struct analysis *analysis);

/* The verdict and the share checked, if the run was verified. `remark` may be NULL. */
void verification_headline(const struct analysis *analysis, const char *remark);

#endif
