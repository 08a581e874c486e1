/* Asks the kernel about the program, from outside and without root. Nothing here fails: what cannot
 * be read is UNKNOWN. */
#ifndef TOOL_COLLECT_PROCESS_STATS_H
#define TOOL_COLLECT_PROCESS_STATS_H

#include <sys/types.h>

#include "core/format/events.h"

/* A zeroed one is for a process's first sample. */
struct process_sampling {
    unsigned without_quota; /* samples in a row */
    int64_t queued_ns;      /* at the last */
    bool is_stopped;        /* at the last, which then has no figures */
};

/* False if the process is gone. */
bool process_stats_sample(pid_t pid, struct process_sampling *sampling,
                          struct system_event *sample);

/* Collects a child if it has ended, and returns whether it has. */
bool process_stats_reap(pid_t pid, int *status, struct totals_event *totals);

/* Makes `sum` the totals of both. Like the kernel, it keeps the larger of the two peaks. */
void process_stats_add(struct totals_event *sum, const struct totals_event *more);

#endif
