/* Findings on what held a server's requests up, or cut them short. Each sums up all that it
 * concerns.
 */
#ifndef TOOL_ANALYSIS_REQUESTS_FINDINGS_H
#define TOOL_ANALYSIS_REQUESTS_FINDINGS_H

#include "tool/analysis/requests/concerned.h"

struct request_findings *request_findings_begin(const struct analysis *analysis);

/* May be called while the trace is being read, and again later. */
void request_findings_add(const struct analysis *analysis, const struct request_findings *findings);

#endif
