/* Makes views for each of several models, so that no figure is an average of them.
 *
 * Only the first reading shows which models there are, so this takes a second. */
#ifndef TOOL_ANALYSIS_REPORT_EACH_MODEL_H
#define TOOL_ANALYSIS_REPORT_EACH_MODEL_H

#include "tool/analysis/analysis.h"

struct model_analysis {
    const char *label;        /* NULL for what belongs to no model */
    struct analysis analysis; /* its query holds that model alone */
    void **bottlenecks;
};

typedef VECTOR(struct model_analysis *) model_analyses;

/* For an analysis that has been read. Empty for a pipe, and then `whole` gets a finding. */
model_analyses each_model_begin(const struct analysis *whole);

/* Reads the trace again. Each gets its facts, and `whole` the findings on each one's speed. */
void each_model_read(const struct analysis *whole, const model_analyses *all);

/* Adds a view of each model to `whole`. With NULL, only the findings on speed. */
void each_model_view(const struct analysis *whole, const struct view *view);

#endif
