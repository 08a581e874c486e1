/* A bar on standard error, with the time left. It shows only on a terminal. */
#ifndef TOOL_RENDER_PROGRESS_H
#define TOOL_RENDER_PROGRESS_H

#include "core/common.h"

/* It is cleared when the job ends. */
struct progress *progress_begin(uint64_t total);

/* Shows what is being done now. */
void progress_show(struct progress *progress, const char *what);

/* For work that is mostly quick: the bar comes only after a while. */
void progress_show_share(struct progress *progress, double share, const char *what);

void progress_advance(struct progress *progress, uint64_t steps);

void progress_clear(struct progress *progress);

#endif
