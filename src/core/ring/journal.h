/* How far the drain of a program that records itself has got.
 *
 * That drain dies with the program. So its ring is a file, TRACE.ring, with this journal after it,
 * and a reader can finish the work: it takes the trace up to the checkpoint's size, and the rest
 * from the ring. There are two checkpoints, written in turn, so that one is whole at any instant.
 */
#ifndef CORE_RING_JOURNAL_H
#define CORE_RING_JOURNAL_H

#include "core/ring/ring.h"

#define RING_FILE_SUFFIX ".ring"

/* How far a chunk has been copied, if it still has this ticket. */
struct progress {
    uint64_t ticket;
    uint64_t ticks;
    uint64_t words;
};

struct checkpoint {
    uint64_t file_size; /* 0 once the file could not be written */
    uint64_t dictionary_words;
    struct progress progress[]; /* by chunk */
};

struct journal {
    uint64_t first_block; /* the checksum of its header, which ties the ring to one trace */
    uint64_t overwrite;
    uint64_t clock_origin;
    uint64_t tick_length;
    uint64_t last_tick; /* at which the program was seen alive */
    _Atomic uint64_t commits;
};

static inline size_t checkpoint_size(uint32_t chunk_count)
{
    return sizeof(struct checkpoint) + chunk_count * sizeof(struct progress);
}

static inline size_t ring_file_size(uint32_t chunk_count)
{
    return ring_size(chunk_count) + sizeof(struct journal) + 2 * checkpoint_size(chunk_count);
}

static inline struct journal *journal_of(struct ring *ring, uint32_t chunk_count)
{
    return (struct journal *)((char *)ring + ring_size(chunk_count));
}

static inline struct checkpoint *journal_checkpoint(struct journal *journal, uint32_t chunk_count,
                                                    uint64_t commit)
{
    return (struct checkpoint *)((char *)(journal + 1) + commit % 2 * checkpoint_size(chunk_count));
}

#endif
