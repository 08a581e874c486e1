/* What `sonde top` shows: the present state of a recording, at any moment of its reading. */
#ifndef TOOL_ANALYSIS_LIVE_LIVE_H
#define TOOL_ANALYSIS_LIVE_LIVE_H

#include "tool/analysis/analysis.h"

/* What only the file system can say of the recording. */
struct live_file {
    const char *name;
    bool is_running;
    uint64_t silent_ns; /* since it was last written to */
    bool is_behind;     /* the reading has not reached its end */
};

struct live *live_begin(struct trace *trace);

/* Changes nothing, so it may run in a job of its own. */
struct result *live_result(const struct live *live, struct live_file file);

#endif
