/* Checks and decompresses blocks, and pairs their spans: on other threads, if they are offered
 * ahead of their turn.
 *
 *     unpacker_offer() → waiting → busy, on a helper or in unpacker_take() → done → taken
 *
 * One thread makes all the calls. Helpers allocate nothing and never fail, and a job that ends
 * waits for them. Without helpers the results are the same. */
#ifndef TOOL_TRACE_UNPACKER_H
#define TOOL_TRACE_UNPACKER_H

#include "tool/trace/span_runs.h"

enum {
    LARGEST_BLOCK = sizeof(struct block_header) + (size_t)COLUMN_COUNT * COLUMN_MAX_SIZE
};

struct unpacked {
    struct text columns[COLUMN_COUNT];
    const struct span_runs *runs; /* or NULL */
};

struct unpacker;

struct unpacker *unpacker_new(void);

/* From now on. */
void unpacker_find_runs(struct unpacker *unpacker);

/* Whether it can take another block. It cannot until it has met a large one. */
bool unpacker_has_room(struct unpacker *unpacker);

/* Copies a block, whose header is sound. */
void unpacker_offer(struct unpacker *unpacker, struct text stored);

/* `stored` is the oldest block on offer, if there are any. Returns NULL if it is damaged. The
 * result is valid until the next call of any kind, and no longer than `stored`. */
const struct unpacked *unpacker_take(struct unpacker *unpacker, struct text stored);

/* Forgets what is on offer, and ends the helpers until they are needed again. */
void unpacker_rest(struct unpacker *unpacker);

#endif
