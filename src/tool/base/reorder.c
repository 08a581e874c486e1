/* Sorts a window of items, and lets its older half go. */
#include "tool/base/reorder.h"

enum {
    KEPT = 1 << 16
};

int by_date(const void *first, const void *second)
{
    const struct dated *a = first;
    const struct dated *b = second;
    return a->time != b->time ? ORDER(a->time, b->time) : ORDER(a->serial, b->serial);
}

static void let_go(struct reorder *reorder, size_t kept)
{
    size_t size = reorder->item_size;
    size_t count = reorder->bytes.count / size;
    if (count <= kept)
        return;
    char *items = reorder->bytes.items;
    qsort(items, count, size, by_date);
    for (size_t i = 0; i < count - kept; i++)
        reorder->take(reorder->state, items + i * size);
    memmove(items, items + (count - kept) * size, kept * size);
    reorder->bytes.count = kept * size;
}

void reorder_add(struct reorder *reorder, const void *item)
{
    size_t size = reorder->item_size;
    if (reorder->bytes.count == 2 * KEPT * size)
        let_go(reorder, KEPT);
    char *last = vector_at(&reorder->bytes, reorder->bytes.count + size - 1);
    struct dated *copy = memcpy(last + 1 - size, item, size);
    copy->serial = reorder->added++;
}

void reorder_finish(struct reorder *reorder)
{
    let_go(reorder, 0);
}
