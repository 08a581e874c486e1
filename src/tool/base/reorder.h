/* Puts items that come nearly in order of time into order, in bounded memory. */
#ifndef TOOL_BASE_REORDER_H
#define TOOL_BASE_REORDER_H

#include "tool/base/vector.h"

/* The first member of each item. */
struct dated {
    uint64_t time;
    uint64_t serial; /* filled in, so that items of one time keep their order */
};

/* For sorting items. */
int by_date(const void *first, const void *second);

/* Set the first three, and zero the rest. An item may come up to 65,536 places late. */
struct reorder {
    size_t item_size;
    void (*take)(void *state, const void *item);
    void *state;
    VECTOR(char) bytes;
    uint64_t added;
};

void reorder_add(struct reorder *reorder, const void *item);
void reorder_finish(struct reorder *reorder);

#endif
