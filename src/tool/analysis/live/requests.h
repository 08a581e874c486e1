/* The requests that are in flight, and those that have just ended. */
#ifndef TOOL_ANALYSIS_LIVE_REQUESTS_H
#define TOOL_ANALYSIS_LIVE_REQUESTS_H

#include "tool/analysis/analysis.h"

/* Goes by the analysis's hangs too. */
struct live_requests *live_requests_begin(const struct analysis *analysis);

/* Adds tables.in_flight and tables.requests, with their facts. Returns their counts in words. */
const char *live_requests_add(const struct live_requests *requests, struct result *result);

#endif
