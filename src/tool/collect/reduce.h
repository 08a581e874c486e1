/* Reduces the old parts of a recording to accounts, and keeps its folder within the limit. */
#ifndef TOOL_COLLECT_REDUCE_H
#define TOOL_COLLECT_REDUCE_H

#include "tool/base/job.h"

enum {
    SMALLEST_KEEP = 2 << 20
};

struct reduction {
    const char *link;
    const char *folder;
    uint64_t limit; /* bytes */
};

uint64_t reduce_part_size(const struct reduction *reduction);

/* It may be killed at any moment. */
bool reduce_all(const struct reduction *reduction, struct failure *failure);

/* Removes the oldest parts if too many are waiting to be reduced. Returns whether it did. */
bool reduce_drop_backlog(const struct reduction *reduction);

#endif
