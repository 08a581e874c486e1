/* The whole report: every view that has something to show, as the sections of one result. */
#ifndef TOOL_PAGE_PAGE_H
#define TOOL_PAGE_PAGE_H

#include "tool/analysis/report/options.h"

struct result *analyze_all(const char *path, const struct query *query);

/* These add only figures, whose size does not grow with the trace's. */
extern const struct view whole_run_figure, waterfall_figure, latency_figure, heat_figure,
    flame_figure, call_stacks_figure, traffic_figure;

/* The time from one token to the next, whose slices are wanted. */
struct close_up {
    uint64_t bar; /* in the figure `latency` */
    uint64_t start;
    uint64_t end;
};

typedef VECTOR(struct close_up) close_ups;

/* Reads the trace again. The first are wanted most: the last go when there is no more room. */
void add_close_ups(const char *path, const close_ups *wanted, struct result *result);

/* A page that names no view has them all. */
struct result *make_report(const char *path, const struct report_options *options, bool is_page);

#endif
