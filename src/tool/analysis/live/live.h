/* What `sonde top` shows: the present state of a recording, at any moment of its reading. */
#ifndef TOOL_ANALYSIS_LIVE_LIVE_H
#define TOOL_ANALYSIS_LIVE_LIVE_H

#include "tool/analysis/analysis.h"

struct live *live_begin(struct trace *trace);

/* Keeps nothing that it allocates, so it may run in a job of its own. `name` is the file's. */
struct result *live_result(const struct live *live, const char *name);

#endif
