/* Asks the kernel about the program, from outside and without root. Nothing here fails: what cannot
 * be read is UNKNOWN. */
#ifndef TOOL_COLLECT_PROCESS_STATS_H
#define TOOL_COLLECT_PROCESS_STATS_H

#include <sys/types.h>

#include "core/format/events.h"

/* False if the process is gone. */
bool process_stats_sample(pid_t pid, struct system_event *sample, bool *is_stopped);

/* Collects a child if it has ended, and returns whether it has. */
bool process_stats_reap(pid_t pid, int *status, struct totals_event *totals);

/* Makes `sum` the totals of both. Like the kernel, it keeps the larger of the two peaks. */
void process_stats_add(struct totals_event *sum, const struct totals_event *more);

#endif
