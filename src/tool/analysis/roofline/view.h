/* A run against the limits of its machine. */
#ifndef TOOL_ANALYSIS_ROOFLINE_VIEW_H
#define TOOL_ANALYSIS_ROOFLINE_VIEW_H

#include "tool/analysis/operations/node_totals.h"
#include "tool/analysis/roofline/roofline.h"

/* For the run's CPU and number of threads. Zeroed unless it was measured on this machine. */
struct roof roof_of_run(const struct analysis *analysis);

/* Adds the facts on the speed that this machine allows, and a headline on how near a phase came to
 * it, or decode to the bandwidth of its GPU. Returns true if it is known to be far from the first.
 */
bool add_nearness_to_limit(const struct analysis *analysis, const struct node_totals *totals,
                           enum phase phase);

/* In FLOPs a byte; 0 for a zeroed roof. */
static inline double balance_of(struct roof roof)
{
    return roof.bytes_per_s ? (double)roof.flops_per_s / (double)roof.bytes_per_s : 0;
}

#endif
