/* The views of `sonde report`. */
#ifndef TOOL_ANALYSIS_REPORT_VIEWS_H
#define TOOL_ANALYSIS_REPORT_VIEWS_H

#include "tool/analysis/analysis.h"

extern const struct view summary_view, requests_view, tokens_view, layers_view, ops_view,
    threads_view, spans_view, steps_view, loops_view, tensors_view, io_view, system_view, heap_view,
    roofline_view, kernels_view, devices_view, causal_view, stacks_view, graphs_view, gpu_view;

/* The overview and the findings alone. */
extern const struct view brief_view, check_view;

/* NULL ends the list. */
extern const struct view *const views[];

/* Between these two, observers may be added. The second adds the facts and the findings. */
struct analysis *analysis_begin(const char *path, const struct query *query);
void analysis_read(const struct analysis *analysis);

/* Both, for one view, with the findings on why the run was slow. */
struct result *analyze(const char *path, const struct view *view, const struct query *query);

/* All of analyze() that follows analysis_begin(). */
struct result *analysis_complete(struct analysis *analysis, const struct view *view);

#endif
