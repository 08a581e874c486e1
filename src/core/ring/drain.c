/* Moves one ring's events into a trace. ring.h describes the protocol. */
#include "core/ring/drain.h"

#include <errno.h>
#include <stdlib.h>

#include "core/format/payload.h"

/* A wake-up call costs a writer tens of microseconds. So while chunks keep coming, the drain comes
 * back by itself, and is called only in need. */
enum {
    EARLY_BACKLOG = 64,
    BUSY_NS_PER_CHUNK = 500000,
    BUSY_MS = 2
};

/* Under a journal, chunks are free only once they are in the file. */
enum {
    CHUNKS_PER_COMMIT = 64
};

/* A chunk as it was at the start of a sweep. */
struct pending {
    uint64_t ticket;
    uint32_t index;
    uint32_t committed;
    bool sealed;
};

struct drain {
    struct ring *ring;
    uint32_t chunk_count; /* our own copy: the ring's may be overwritten */
    uint32_t process;
    struct writer *writer;
    const struct clock *clock;
    uint32_t dictionary_words;
    uint64_t corrupt; /* stretches of records that made no sense, each counted as one drop */
    struct loss_event reported;
    uint64_t released; /* chunks, since the last rest */
    uint64_t rested_ns;
    struct progress *progress;
    struct pending *pending;
    struct journal *journal; /* NULL unless the drain dies with the process */
};

static void drain_free(struct drain *drain)
{
    free(drain->progress);
    free(drain->pending);
    free(drain);
}

static void note_process(const struct drain *drain)
{
    const struct ring *ring = drain->ring;
    struct process_event event = {
        ring->pid, ring->parent, {ring->name, strnlen(ring->name, sizeof ring->name)}};
    writer_note(drain->writer, drain->process, clock_elapsed(drain->clock), EVENT_PROCESS, &event);
}

struct drain *drain_new(struct ring *ring, size_t size, uint32_t process, struct writer *writer,
                        const struct clock *clock)
{
    uint32_t chunks = ring_check(ring, size);
    if (chunks == 0) {
        errno = EPROTO;
        return NULL;
    }
    struct drain *drain = malloc(sizeof *drain);
    if (!drain)
        return NULL;
    *drain = (struct drain){
        .ring = ring,
        .chunk_count = chunks,
        .process = process,
        .writer = writer,
        .clock = clock,
        .progress = calloc(chunks, sizeof *drain->progress),
        .pending = calloc(chunks, sizeof *drain->pending),
    };
    if (!drain->progress || !drain->pending) {
        drain_free(drain);
        errno = ENOMEM;
        return NULL;
    }
    note_process(drain);
    return drain;
}

static void copy_dictionary(struct drain *drain)
{
    uint32_t end = atomic_load_explicit(&drain->ring->dictionary_words, memory_order_acquire);
    end = MIN(end, RING_DICTIONARY_WORDS);
    while (drain->dictionary_words < end) {
        const uint64_t *record = &drain->ring->dictionary[drain->dictionary_words];
        struct text payload;
        size_t length = parse_record(record, end - drain->dictionary_words, &payload);
        if (length == 0) {
            drain->corrupt++;
            drain->dictionary_words = end;
            return;
        }
        writer_define(drain->writer, drain->process, (uint32_t)record[0], payload);
        drain->dictionary_words += (uint32_t)length;
    }
}

void drain_restate(struct drain *drain)
{
    note_process(drain);
    drain->dictionary_words = 0;
    copy_dictionary(drain);
}

static void copy_records(struct drain *drain, const struct origin *origin, const uint64_t *words,
                         size_t count)
{
    struct writer *writer = drain->writer;
    for (size_t at = 0; (at += writer_add_words(writer, words + at, count - at)) < count;) {
        struct text payload;
        size_t length = parse_record(words + at, count - at, &payload);
        if (length == 0) {
            drain->corrupt++;
            return;
        }
        uint32_t tag = (uint32_t)words[at];
        if (tag == 0)
            writer_select(writer, origin, writer_ticks(writer) + words[at]);
        else
            writer_add(writer, tag, words[at] >> 32, payload);
        at += length;
    }
}

static struct origin origin_of(const struct drain *drain, const struct ring_chunk *chunk)
{
    struct origin origin = {.process = drain->process, .thread = chunk->thread, .tid = chunk->tid};
    memcpy(origin.name, chunk->name, sizeof origin.name);
    return origin;
}

static void copy_chunk(struct drain *drain, const struct pending *pending)
{
    const struct ring_chunk *chunk = &drain->ring->chunks[pending->index];
    struct progress *progress = &drain->progress[pending->index];
    uint64_t origin_ticks = drain->clock->origin;
    if (progress->ticket != pending->ticket)
        *progress =
            (struct progress){pending->ticket, MAX(chunk->ticks, origin_ticks) - origin_ticks};
    if (pending->committed <= progress->words)
        return;
    struct origin origin = origin_of(drain, chunk);
    writer_select(drain->writer, &origin, progress->ticks);
    copy_records(drain, &origin, chunk->words + progress->words,
                 pending->committed - progress->words);
    *progress = (struct progress){pending->ticket, writer_ticks(drain->writer), pending->committed};
}

/* Those that the chunk's thread never made into records. */
static void copy_sums(struct drain *drain, const struct pending *pending)
{
    const struct ring_chunk *chunk = &drain->ring->chunks[pending->index];
    const struct progress *progress = &drain->progress[pending->index];
    struct ring_sum sums[RING_SUMS];
    uint32_t count =
        progress->ticket == pending->ticket ? chunk_sums(chunk, progress->words, sums) : 0;
    struct origin origin = origin_of(drain, chunk);
    if (count > 0)
        writer_select(drain->writer, &origin, progress->ticks);
    for (const struct ring_sum *sum = sums; sum < sums + count; sum++) {
        enum event_kind kind = tag_kind((uint32_t)sum->tag);
        if (kind != EVENT_IO && kind != EVENT_HEAP) {
            drain->corrupt++;
            return;
        }
        uint8_t bytes[2 * sizeof *sum];
        struct encoder encoder = {.out = bytes, .capacity = sizeof bytes};
        payload_encode(&encoder, kind, &sum->io);
        uint64_t last = drain->clock->origin + writer_ticks(drain->writer);
        writer_add(drain->writer, (uint32_t)sum->tag | TAG_HAS_PAYLOAD,
                   MAX(sum->ticks, last) - last, (struct text){(const char *)bytes, encoder.size});
    }
}

static void release_chunk(struct drain *drain, uint32_t index)
{
    struct ring *ring = drain->ring;

    atomic_store_explicit(&ring->chunks[index].ticket, 0, memory_order_relaxed);
    /* Acquired by the writer that clears the bit. */
    atomic_fetch_or_explicit(&ring->free[index / 64], 1ULL << index % 64, memory_order_release);
    atomic_fetch_sub(&ring->backlog, 1);
    drain->released++;
}

static int by_ticket(const void *a, const void *b)
{
    uint64_t left = ((const struct pending *)a)->ticket;
    uint64_t right = ((const struct pending *)b)->ticket;
    return (left > right) - (left < right);
}

static size_t list_pending(struct drain *drain)
{
    struct ring *ring = drain->ring;
    /* Chunks taken during the scan wait for the next sweep. Otherwise the scan could find a
     * thread's new chunk and miss the end of the one before. */
    uint64_t last_ticket = atomic_load(&ring->tickets);
    size_t count = 0;
    for (uint32_t base = 0; base < drain->chunk_count; base += 64) {
        uint64_t taken = ~atomic_load_explicit(&ring->free[base / 64], memory_order_relaxed);
        for (; taken; taken &= taken - 1) {
            uint32_t index = base + (uint32_t)__builtin_ctzll(taken);
            if (index >= drain->chunk_count)
                break;
            struct ring_chunk *chunk = &ring->chunks[index];
            uint64_t ticket = atomic_load_explicit(&chunk->ticket, memory_order_acquire);
            if (ticket == 0 || ticket > last_ticket)
                continue;
            drain->pending[count++] = (struct pending){ticket, index};
        }
    }
    qsort(drain->pending, count, sizeof *drain->pending, by_ticket);
    /* The newest first. So with any record come all that led to it in older chunks, which a request
     * that moves between threads relies on. */
    for (size_t i = count; i-- > 0;) {
        struct pending *pending = &drain->pending[i];
        struct ring_chunk *chunk = &ring->chunks[pending->index];
        pending->sealed = atomic_load_explicit(&chunk->state, memory_order_acquire) & CHUNK_SEALED;
        pending->committed =
            MIN(atomic_load_explicit(&chunk->committed, memory_order_acquire), RING_CHUNK_WORDS);
    }
    return count;
}

static void report_loss(struct drain *drain)
{
    struct loss_event loss = {drain->corrupt, atomic_load(&drain->ring->cut),
                              atomic_load(&drain->ring->overwritten)};
    for (int i = 0; i < RING_COUNTER_SHARDS; i++)
        loss.dropped += atomic_load_explicit(&drain->ring->dropped[i].value, memory_order_relaxed);
    if (memcmp(&loss, &drain->reported, sizeof loss) != 0)
        writer_note(drain->writer, drain->process, clock_elapsed(drain->clock), EVENT_LOSS, &loss);
    drain->reported = loss;
}

/* Writes out what was copied, and then says so in one store. */
static void commit(struct drain *drain, size_t pending)
{
    writer_flush(drain->writer);
    uint64_t next = atomic_load(&drain->journal->commits) + 1;
    struct checkpoint *checkpoint = journal_checkpoint(drain->journal, drain->chunk_count, next);
    checkpoint->file_size = writer_error(drain->writer) ? 0 : writer_size(drain->writer);
    checkpoint->dictionary_words = drain->dictionary_words;
    for (size_t i = 0; i < pending; i++)
        checkpoint->progress[drain->pending[i].index] = drain->progress[drain->pending[i].index];
    atomic_store(&drain->journal->commits, next);
}

void drain_keep_journal(struct drain *drain, struct journal *journal)
{
    drain->journal = journal;
    commit(drain, 0);
}

void drain_resume(struct drain *drain, const struct checkpoint *checkpoint)
{
    drain->dictionary_words = (uint32_t)checkpoint->dictionary_words;
    memcpy(drain->progress, checkpoint->progress, drain->chunk_count * sizeof *drain->progress);
}

void drain_sweep(struct drain *drain)
{
    size_t count = list_pending(drain);
    copy_dictionary(drain); /* after the list, so that it defines every id in the listed events */

    for (size_t done = 0; done < count;) {
        size_t end = drain->journal ? MIN(done + CHUNKS_PER_COMMIT, count) : done + 1;
        for (size_t i = done; i < end; i++)
            copy_chunk(drain, &drain->pending[i]);
        if (drain->journal)
            commit(drain, count);
        for (; done < end; done++) {
            if (drain->pending[done].sealed)
                release_chunk(drain, drain->pending[done].index);
        }
    }
    report_loss(drain);
}

int drain_rest(struct drain *drain)
{
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    bool is_busy = drain->released * BUSY_NS_PER_CHUNK > now - drain->rested_ns;
    drain->released = 0;
    drain->rested_ns = now;

    uint32_t enough = MIN(drain->chunk_count / 4, is_busy ? UINT32_MAX : EARLY_BACKLOG);
    /* Writers raise the backlog and then read this, so one side always sees the other. */
    atomic_store(&drain->ring->wake_at, enough);
    if (atomic_load(&drain->ring->backlog) >= enough)
        return 0;
    return is_busy ? BUSY_MS : DRAIN_IDLE_MS;
}

void drain_finish(struct drain *drain)
{
    drain_sweep(drain);
    size_t count = list_pending(drain);
    for (size_t i = 0; i < count; i++)
        copy_sums(drain, &drain->pending[i]);
    report_loss(drain);
    writer_note(drain->writer, drain->process, clock_elapsed(drain->clock), EVENT_PROCESS_END,
                NULL);
    drain_free(drain);
}
