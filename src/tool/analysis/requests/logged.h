/* What a server's own log says of reloads and cut prompts, also where no request was recorded. */
#ifndef TOOL_ANALYSIS_REQUESTS_LOGGED_H
#define TOOL_ANALYSIS_REQUESTS_LOGGED_H

#include "tool/analysis/requests/concerned.h"

struct logged;

struct logged *logged_begin(const struct analysis *analysis);

/* Sentences on the cuts, beyond those `known` of requests; or "". */
const char *logged_cuts_in_words(const struct logged *logged, uint64_t known);

/* The finding `prompt-truncated`, where no request has it. */
void logged_add_cuts(const struct analysis *analysis, const struct logged *logged);

/* Returns whether it added the finding `model-reloaded`. `waited` are the requests that did. */
bool logged_add_reloads(const struct analysis *analysis, const struct logged *logged,
                        const struct concerned *waited);

/* Says so if the server's log was not read. */
void logged_explain_absence(const struct analysis *analysis, const struct logged *logged);

#endif
