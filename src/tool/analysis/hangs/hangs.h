/* The finding `hang`: a request waited, and nothing moved. */
#ifndef TOOL_ANALYSIS_HANGS_HANGS_H
#define TOOL_ANALYSIS_HANGS_HANGS_H

#include "tool/analysis/analysis.h"

/* Needs only the analysis's trace. */
struct hangs *hangs_begin(const struct analysis *analysis);

/* All of these may be called while the trace is being read, and again later. */

/* One finding for all hangs so far, by the worst. It is an error if a request has not gone on. */
void hangs_add_finding(const struct analysis *analysis, const struct hangs *hangs);

/* Where each thread stood in that hang: the table `hang_threads` for programs, and a shorter one
 * for people, which is returned. NULL without a hang. */
struct table *hangs_add_threads(const struct analysis *analysis, const struct hangs *hangs);

/* Whether a request is hanging now. */
bool hangs_go_on(const struct hangs *hangs);
bool hangs_go_on_in(const struct hangs *hangs, uint64_t process);

/* How much of the time between two moments a process hung, which needs no other explanation.
 * `hangs` may be NULL. */
uint64_t hangs_overlap(const struct hangs *hangs, uint64_t process, uint64_t from, uint64_t until);

#endif
