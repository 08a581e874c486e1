/* The bytes of tensors, fetched a page at a time. */
#ifndef TOOL_VERIFY_PAGES_H
#define TOOL_VERIFY_PAGES_H

#include "tool/base/map.h"
#include "tool/verify/graph.h"

struct page {
    uint8_t *bytes; /* NULL once it has been dropped */
    bool is_kept;
};

struct pages {
    const struct graph *graph;
    bool reads_file; /* for the weights that are in it */
    struct map places;
    VECTOR(struct page) pages;
    size_t droppable;
};

enum page_use {
    PAGE_FETCH,  /* it may be dropped, and fetched again */
    PAGE_KEEP,   /* it is about to be written over */
    PAGE_IF_KEPT /* it has been */
};

/* False if the range is out of bounds, or cannot be had. */
bool pages_read(struct pages *pages, const struct tensor *owner, uint64_t offset, size_t size,
                enum page_use use, void *out);

#endif
