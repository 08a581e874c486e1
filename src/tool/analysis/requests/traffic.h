/* tables.traffic: a server's throughput, and how full its batches and its KV cache were, over time.
 */
#ifndef TOOL_ANALYSIS_REQUESTS_TRAFFIC_H
#define TOOL_ANALYSIS_REQUESTS_TRAFFIC_H

#include "tool/analysis/analysis.h"

struct traffic *traffic_begin(const struct analysis *analysis);

/* Also adds the facts `batch_fill` and `peak_cache_fill`. */
struct table *traffic_table(const struct analysis *analysis, const struct traffic *traffic);

/* For a part of a recording that is being reduced. */
void traffic_write_sums(const struct traffic *traffic, const struct sums_sink *sink);

#endif
