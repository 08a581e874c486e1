/* The drain and the snapshot, on a ring that its program has written over.
 *
 * The input is patches: a byte that picks a part of the ring, an offset and a size, and those
 * bytes.
 *
 * Parser: core/ring/drain.c core/ring/snapshot.c */
#include <sys/mman.h>

#include "core/format/varint.h"
#include "core/ring/drain.h"
#include "core/ring/snapshot.h"
#include "fuzz.h"

enum {
    CHUNKS = RING_MIN_CHUNKS
};

static int discard(void *unused, const void *bytes, size_t size)
{
    return 0;
}

static uint64_t one_nanosecond(void *unused)
{
    return 1ULL << 32;
}

static void patch(struct ring *ring, struct text input)
{
    struct cursor cursor = cursor_over(input.bytes, input.size);
    for (const uint8_t *head = NULL;
         head = (const uint8_t *)cursor_bytes(&cursor, 3).bytes, !cursor.failed;) {
        struct ring_chunk *chunk = &ring->chunks[head[0] / 8 % CHUNKS];
        void *const parts[8] = {
            ring,         &ring->dictionary_words, ring->dictionary, ring->free, chunk, chunk->sums,
            chunk->words, chunk->words + 32};
        struct text bytes = cursor_bytes(&cursor, head[2]);
        memcpy((char *)parts[head[0] % 8] + head[1], bytes.bytes, bytes.size);
    }
}

void fuzz(struct text input)
{
    size_t size = ring_size(CHUNKS);
    struct ring *ring =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ring->magic = RING_MAGIC;
    ring->chunk_count = CHUNKS;
    ring->dictionary_words = 4;
    for (uint32_t i = 0; i < CHUNKS; i++) {
        ring->chunks[i].ticket = ring->chunks[i].thread = i + 1;
        ring->chunks[i].committed = 16;
    }
    struct clock clock = {.settled = 1ULL << 32, .stopped_at = 1ULL << 40};
    struct writer *writer = writer_new((struct writer_output){discard, NULL, one_nanosecond});
    struct drain *drain = drain_new(ring, size, 1, writer, &clock);
    patch(ring, text_prefix(input, input.size / 2));
    drain_sweep(drain);
    drain_rest(drain);
    patch(ring, text_after(input, input.size / 2));
    snapshot_write(snapshot_copy(ring, CHUNKS), 2, writer, &clock);
    drain_finish(drain);
    writer_finish(writer);
    writer_free(writer);
    munmap(ring, size);
}
