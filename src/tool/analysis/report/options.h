/* A request for a report, from the command line or from the reading library. */
#ifndef TOOL_ANALYSIS_REPORT_OPTIONS_H
#define TOOL_ANALYSIS_REPORT_OPTIONS_H

#include <sonde/read.h>

#include "tool/analysis/report/views.h"

struct report_options {
    const struct view *view;
    struct query query;
    bool names_view;
};

/* All but the format. */
struct report_options parse_report_options(const sonde_report_options *words);

/* "7", "3-9" or "3-". NULL gives a range that is not set. */
struct range parse_range(const char *option, const char *word);

/* Each may be NULL. */
struct selection parse_selection(const char *model, const char *request, const char *process);

/* A number of rows, or "all". NULL gives 0. */
size_t parse_top(const char *word);

/* The share of its time that a span would save. */
double parse_speedup(const char *word);

/* Returns the steps that a filter leaves out. */
step_set parse_steps(const char *filter);

#endif
