/* A cache of tensors' bytes, of bounded size. */
#include "tool/verify/pages.h"

/* Fetching a page costs about as much as asking for it. */
enum {
    PAGE_BYTES = 16 << 10,
    MOST_DROPPABLE = (32 << 20) / PAGE_BYTES
};

static void drop_pages(struct pages *pages)
{
    vector_each (page, &pages->pages) {
        if (page->is_kept)
            continue;
        release(page->bytes);
        page->bytes = NULL;
    }
    pages->droppable = 0;
}

static bool fetch(const struct pages *pages, const struct tensor *owner, uint64_t offset,
                  size_t size, bool may_read_memory, void *out)
{
    const struct tensor_bytes *bytes = &pages->graph->bytes;
    if (pages->reads_file && bytes->read_file &&
        bytes->read_file(bytes->context, owner, offset, size, out))
        return true;
    if (!may_read_memory || !(owner->flags & TENSOR_READABLE))
        return false;
    bytes->read(bytes->context, owner, offset, size, out);
    return true;
}

static const uint8_t *page_at(struct pages *pages, const struct tensor *owner, uint64_t start,
                              enum page_use use)
{
    uint64_t place[] = {index_of(pages->graph, owner), start};
    struct page *page = vector_at(&pages->pages, map_number_of(&pages->places, place));
    if (page->bytes)
        return page->bytes;
    if (pages->droppable == MOST_DROPPABLE)
        drop_pages(pages);
    size_t size = MIN(tensor_size(owner) - start, PAGE_BYTES);
    uint8_t *bytes = allocate(size, 1);
    if (!fetch(pages, owner, start, size, use != PAGE_IF_KEPT, bytes)) {
        release(bytes);
        return NULL;
    }
    *page = (struct page){bytes, use == PAGE_KEEP};
    pages->droppable += !page->is_kept;
    return bytes;
}

bool pages_read(struct pages *pages, const struct tensor *owner, uint64_t offset, size_t size,
                enum page_use use, void *out)
{
    uint64_t end = tensor_size(owner);
    if (offset > end || size > end - offset)
        return false;
    for (size_t done = 0; done < size;) {
        size_t within = (offset + done) % PAGE_BYTES;
        size_t taken = MIN(size - done, PAGE_BYTES - within);
        const uint8_t *page = page_at(pages, owner, offset + done - within, use);
        if (!page)
            return false;
        memcpy((char *)out + done, page + within, taken);
        done += taken;
    }
    return true;
}
