/* Sorts any number of items, with their payloads, in bounded memory.
 *
 * Whenever its memory is full, it writes a sorted run to a temporary file. Reading merges the runs.
 */
#ifndef TOOL_TRACE_IMPORT_SORTER_H
#define TOOL_TRACE_IMPORT_SORTER_H

#include "tool/trace/import/item.h"

struct sort_key {
    uint64_t major;
    uint64_t minor;
};

/* Items that neither tells apart keep their order. */
struct sort_order {
    struct sort_key (*key)(const struct item *item);
    int (*tie)(const struct item *a, const struct item *b); /* may be NULL */
};

static inline uint64_t key_of_time(int64_t time)
{
    return (uint64_t)time ^ 1ULL << 63;
}

/* For items; as much again may go to sorting them. A fuzzer's small inputs must reach the disk. */
enum {
#ifdef SONDE_FUZZ
    SORTER_MEMORY = 1 << 10
#else
    SORTER_MEMORY = 16 << 20
#endif
};

struct sorter;

struct sorter *sorter_new(struct sort_order order, size_t memory);
void sorter_add(struct sorter *sorter, const struct item *item, const char *payload);

/* After the last sorter_add(), and again for another reading. A reading must go on to its end. */
void sorter_rewind(struct sorter *sorter);

/* Valid until the next call; NULL after the last. */
const struct item *sorter_next(struct sorter *sorter);

/* Of an item that sorter_next() gave. */
static inline const char *sorted_payload(const struct item *item)
{
    return (const char *)(item + 1);
}

/* Empties it, and gives back its memory and its file. */
void sorter_clear(struct sorter *sorter);

#endif
