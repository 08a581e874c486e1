/* The shared memory through which one process hands its events to the drain.
 *
 *   +--------+------------+---------+---------+-----+
 *   | header | dictionary | chunk 0 | chunk 1 | ... |
 *   +--------+------------+---------+---------+-----+
 *
 * Committed bytes are in the kernel's pages, so they outlive the process however it dies. Pages are
 * only backed once used, and writers take the lowest free chunk: a ring that is drained promptly
 * stays small and warm.
 *
 * The dictionary only grows. Any thread appends to it, under a lock that the drain never takes.
 * A chunk has one writer at a time:
 *
 *              writer: clears its `free` bit,        writer: is full, or
 *              fills the header, takes a ticket      its thread ends
 *     FREE ----------------------------------> OPEN --------------------> SEALED
 *       ^                                                                   |
 *       +-------------------------------------------------------------------+
 *              drain: has copied it all, clears the ticket, sets the bit
 *
 * The drain copies from open chunks too, up to `committed`. A thread seals a chunk before it takes
 * its next ticket, so ticket order is each thread's own order.
 *
 * A flight recorder has no drain. When no chunk is free, a writer claims the next sealed one in
 * turn, which is about the oldest, and it is OPEN again. A snapshot pins one chunk at a time while
 * it copies it, and writers pass a pinned chunk by. Each chunk then begins with a preamble that
 * lists the spans that are open, so that it makes sense without those before it.
 *
 * Both hold records of 64-bit words. The first word has the event's tag in its low half. In a chunk
 * its high half is the ticks since the record before. If the tag says so, a word with the payload's
 * size follows, and then the payload. A record with tag 0 only advances the time, by its high half
 * times 2^32. No record crosses a chunk.
 *
 * Calls that are too many for an event each, such as small reads and allocations, are added up in
 * *sums*, in the header of their thread's chunk. The thread turns its sums into records before its
 * next event, so each lies within one span. If it never does, the drain's last pass finds them.
 *
 * The layout is private to one version of Sonde. The observed program can scribble on it, so the
 * drain checks everything that it reads. */
#ifndef CORE_RING_RING_H
#define CORE_RING_RING_H

#include <stdatomic.h>

#include "core/format/events.h"
#include "core/ring/pulse.h"

#define RING_MAGIC 0x03676E6972646E73 /* "sndring" and the layout's number */

enum {
    RING_CHUNK_SIZE = 16 << 10,
    RING_CHUNK_WORDS = (RING_CHUNK_SIZE - 512) / 8,
    RING_SUMS = 4,
    RING_MIN_CHUNKS = 4,
    RING_MAX_CHUNKS = 1 << 16,
    /* 20 MiB. With the dictionary, its copy and its index, that keeps a process within 32 MB. */
    RING_DEFAULT_CHUNKS = 1280,
    RING_DICTIONARY_WORDS = (4 << 20) / 8,
    RING_COUNTER_SHARDS = 16,
};

/* The bits of a chunk's state. Each change releases, and each look acquires. */
enum {
    CHUNK_SEALED = 1,  /* set after the last commit */
    CHUNK_CLAIMED = 2, /* a writer is filling in a new header */
    CHUNK_PIN = 4      /* and up: a count of snapshots */
};

/* Why a flight recorder is asked for a snapshot. */
enum trigger {
    TRIGGER_NONE,
    TRIGGER_REQUEST,
    TRIGGER_ERROR,
    TRIGGER_SLOW_TOKEN,
    TRIGGER_LATE_TOKEN, /* it has yet to come */
    TRIGGER_LIMIT
};

struct ring_sum {
    uint64_t tag;
    uint64_t began; /* ticks */
    uint64_t ticks; /* of its last call that was timed */
    union {
        struct io_event io;
        struct heap_event heap;
    };
};

struct ring_chunk {
    _Atomic uint64_t ticket;    /* 0 while free. Released by the writer, acquired by the drain. */
    _Atomic uint32_t committed; /* words. Released by the writer, acquired by the drain. */
    _Atomic uint32_t state;
    uint64_t ticks;  /* what the first record counts from */
    uint32_t thread; /* from 1; unlike `tid`, never reused */
    uint32_t tid;
    uint32_t serial;   /* among its thread's chunks */
    uint32_t preamble; /* words */
    uint32_t events;   /* in a flight recorder, once it is sealed */
    char name[32];
    /* Sums count only while `committed` is `sums_at`, so one store moves them into the records. */
    uint32_t sums_at;
    _Atomic uint32_t sum_count; /* Released by the writer, acquired by chunk_sums(). */
    struct ring_sum sums[RING_SUMS];
    _Alignas(64) uint64_t words[RING_CHUNK_WORDS];
};

/* On a cache line of its own, so that threads which count do not slow the others. */
struct ring_counter {
    _Alignas(64) _Atomic uint64_t value;
};

struct ring {
    uint64_t magic;
    uint32_t chunk_count;
    uint32_t pid;
    uint32_t parent;
    char name[32];
    _Atomic uint32_t running; /* 0 while paused. Every event reads it, so little else is near. */

    _Alignas(64) _Atomic uint32_t
        dictionary_words;     /* Released by the writer, acquired by the drain. */
    _Atomic uint32_t wake_at; /* A backlog, or 0. The writer that clears it wakes the drain. */
    _Atomic uint32_t backlog; /* chunks that are sealed */
    _Atomic uint64_t tickets; /* the last one taken */
    _Atomic uint64_t cut;
    _Atomic uint64_t own_read; /* bytes of the kernel's totals that are Sonde's */
    _Atomic uint64_t own_written;
    _Atomic uint32_t is_marked; /* the process has recorded more than sums */

    _Atomic uint64_t hand; /* where a flight recorder looks for a chunk next */
    _Atomic uint64_t overwritten;
    _Atomic uint32_t trigger; /* set by a writer, and cleared once the snapshot has its copy */
    struct ring_counter dropped[RING_COUNTER_SHARDS];
    _Atomic uint64_t free[RING_MAX_CHUNKS / 64]; /* Released by the drain, acquired by a writer. */
    _Alignas(64) struct pulse pulse;
    _Alignas(4096) uint64_t dictionary[RING_DICTIONARY_WORDS];
    struct ring_chunk chunks[];
};

_Static_assert(sizeof(struct ring_chunk) == RING_CHUNK_SIZE, "chunks are whole pages");

static inline size_t ring_size(uint32_t chunk_count)
{
    return sizeof(struct ring) + (size_t)chunk_count * RING_CHUNK_SIZE;
}

/* Of any version. */
static inline bool is_ring_magic(uint64_t magic)
{
    return magic << 8 == (uint64_t)RING_MAGIC << 8;
}

/* Returns the number of chunks, or 0 if these `size` bytes are not a ring of this version. */
static inline uint32_t ring_check(const struct ring *ring, size_t size)
{
    uint32_t chunks = size >= sizeof *ring && ring->magic == RING_MAGIC ? ring->chunk_count : 0;
    return chunks >= RING_MIN_CHUNKS && chunks <= RING_MAX_CHUNKS && size >= ring_size(chunks)
               ? chunks
               : 0;
}

/* Copies the sums that follow a chunk's first `words`, and returns how many there are. */
static inline uint32_t chunk_sums(const struct ring_chunk *chunk, uint64_t words,
                                  struct ring_sum sums[RING_SUMS])
{
    uint32_t count = atomic_load_explicit(&chunk->sum_count, memory_order_acquire);
    count = MIN(count, RING_SUMS);
    if (count == 0)
        return 0;
    memcpy(sums, chunk->sums, count * sizeof *sums);
    return chunk->sums_at == words && chunk->committed == words ? count : 0;
}

static inline size_t record_words(size_t payload_size)
{
    return payload_size ? 2 + (payload_size + 7) / 8 : 1;
}

/* Returns the length in words of the record at `words`, or 0 if it overruns `available`. */
static inline size_t parse_record(const uint64_t *words, size_t available, struct text *payload)
{
    *payload = text_of("");
    if (!(words[0] & TAG_HAS_PAYLOAD))
        return 1;
    uint64_t size = available >= 2 ? words[1] : 0;
    if (size == 0 || size > EVENT_MAX_PAYLOAD || record_words(size) > available)
        return 0;
    *payload = (struct text){(const char *)&words[2], size};
    return record_words(size);
}

#endif
