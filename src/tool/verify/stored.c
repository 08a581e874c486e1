/* Keeps pieces of a tensor, and reads across them. */
#include "tool/verify/stored.h"

static uint64_t end_of(const struct piece *piece)
{
    return piece->offset + piece->size;
}

static struct piece *last_piece(const struct stored *stored)
{
    return stored->pieces.count ? &stored->pieces.items[stored->pieces.count - 1] : NULL;
}

void *stored_add(struct stored *stored, uint64_t offset, uint64_t size)
{
    size_t at = stored->bytes.count;
    struct piece *last = last_piece(stored);
    if (last && end_of(last) == offset)
        last->size += size;
    else
        *vector_push(&stored->pieces) = (struct piece){offset, size, at};
    vector_at(&stored->bytes, at + size - 1);
    return stored->bytes.items + at;
}

static int by_offset(const void *first, const void *second)
{
    const struct piece *a = first, *b = second;
    return ORDER(a->offset, b->offset);
}

void stored_finish(struct stored *stored)
{
    vector_sort(&stored->pieces, by_offset);
    struct stored joined = {0};
    uint64_t end = 0;
    vector_each (piece, &stored->pieces) {
        uint64_t start = MAX(piece->offset, end);
        end = MAX(end_of(piece), end);
        if (start < end)
            memcpy(stored_add(&joined, start, end - start),
                   stored->bytes.items + piece->at + (start - piece->offset), end - start);
    }
    release(stored->pieces.items);
    release(stored->bytes.items);
    *stored = joined;
}

static size_t first_ending_after(const struct stored *stored, uint64_t offset)
{
    size_t low = 0, high = stored->pieces.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (end_of(&stored->pieces.items[middle]) <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool stored_has_any(const struct stored *stored, uint64_t offset, uint64_t size)
{
    size_t first = first_ending_after(stored, offset);
    return first < stored->pieces.count && stored->pieces.items[first].offset < offset + size;
}

void stored_read(const struct stored *stored, uint64_t offset, uint64_t size, void *out)
{
    memset(out, 0, size);
    for (size_t i = first_ending_after(stored, offset);
         i < stored->pieces.count && stored->pieces.items[i].offset < offset + size; i++) {
        const struct piece *piece = &stored->pieces.items[i];
        uint64_t start = MAX(piece->offset, offset), end = MIN(end_of(piece), offset + size);
        memcpy((char *)out + (start - offset),
               stored->bytes.items + piece->at + (start - piece->offset), end - start);
    }
}
