/* Takes, publishes and seals chunks. */
#include "target/recorder/chunks.h"

#include "core/format/varint.h"
#include "target/recorder/process.h"
#include "target/recorder/thread.h"

static const struct timespec LOSSLESS_PAUSE = {.tv_nsec = 100000};

static struct ring_chunk *take_free(struct ring *ring)
{
    for (uint32_t base = 0; base < ring->chunk_count; base += 64) {
        _Atomic uint64_t *bits = &ring->free[base / 64];
        for (uint64_t seen = atomic_load_explicit(bits, memory_order_relaxed); seen;) {
            uint64_t lowest = seen & -seen;
            seen = atomic_fetch_and_explicit(bits, ~lowest, memory_order_acquire);
            if (seen & lowest)
                return &ring->chunks[base + (uint32_t)__builtin_ctzll(lowest)];
        }
    }
    return NULL;
}

static struct ring_chunk *claim_oldest(struct ring *ring)
{
    uint32_t count = ring->chunk_count;
    for (uint32_t tries = 0; tries < count; tries++) {
        struct ring_chunk *chunk = &ring->chunks[atomic_fetch_add(&ring->hand, 1) % count];
        uint32_t state = CHUNK_SEALED;
        if (atomic_compare_exchange_strong(&chunk->state, &state, CHUNK_CLAIMED)) {
            atomic_fetch_add(&ring->overwritten, chunk->events);
            return chunk;
        }
    }
    return NULL;
}

struct ring_chunk *chunk_wait_for_free(struct ring *ring)
{
    struct own_work own_work = own_work_begin();
    struct ring_chunk *chunk = NULL;
    /* With no backlog, living threads hold every chunk and the drain can free none. */
    for (bool worth_waiting = true; !chunk && worth_waiting;) {
        worth_waiting = atomic_load(&ring->backlog) > 0 && process_wake_drain();
        if (worth_waiting)
            nanosleep(&LOSSLESS_PAUSE, NULL);
        chunk = take_free(ring);
    }
    own_work_end(own_work);
    return chunk;
}

struct ring_chunk *chunk_take(struct ring *ring)
{
    struct ring_chunk *chunk = take_free(ring);
    return !chunk && recorder_session()->overwrite ? claim_oldest(ring) : chunk;
}

void chunk_publish(struct ring *ring, struct ring_chunk *chunk)
{
    atomic_fetch_and(&chunk->state, ~(uint32_t)CHUNK_SEALED);
    /* Acquired by the drain's list_pending(), and by snapshots. */
    atomic_store_explicit(&chunk->ticket, atomic_fetch_add(&ring->tickets, 1) + 1,
                          memory_order_release);
    atomic_fetch_and(&chunk->state, ~(uint32_t)CHUNK_CLAIMED);
}

void chunk_seal(struct ring *ring, struct ring_chunk *chunk)
{
    uint32_t backlog = atomic_fetch_add(&ring->backlog, 1) + 1;
    atomic_fetch_or(&chunk->state, CHUNK_SEALED);
    uint32_t wake_at = atomic_load(&ring->wake_at);
    if (wake_at && backlog >= wake_at && atomic_exchange(&ring->wake_at, 0)) {
        struct own_work own_work = own_work_begin();
        process_wake_drain();
        own_work_end(own_work);
    }
}

static inline void open_span(struct open_spans *open, uint32_t name, uint64_t since)
{
    if (open->depth < OPEN_SPANS_KEPT) {
        open->outermost[open->depth].name = name;
        open->outermost[open->depth].since = since;
    }
    open->depth++;
}

static void follow_gap(struct open_spans *open, struct cursor gap, uint64_t ticks)
{
    uint64_t closed = cursor_varint(&gap);
    uint64_t opened = cursor_varint(&gap);
    open->depth -= MIN(closed, open->depth);
    for (; opened > 0 && open->depth < OPEN_SPANS_KEPT; opened--)
        open_span(open, 0, ticks);
    open->depth += opened;
}

void chunk_survey(struct ring_chunk *chunk, uint32_t words, struct open_spans *open)
{
    uint64_t ticks = chunk->ticks;
    uint32_t events = 0;
    open->depth = 0;
    for (size_t at = 0, length = 1; at < words && length > 0; at += length) {
        struct text payload;
        length = parse_record(chunk->words + at, words - at, &payload);
        struct cursor fields = cursor_over(payload.bytes, payload.size);
        uint32_t tag = (uint32_t)chunk->words[at];
        const struct event_schema *schema = &event_schemas[tag_kind(tag)];
        ticks += tag ? chunk->words[at] >> 32 : chunk->words[at];
        events += event_is_counted(tag_kind(tag));

        if (schema->role & ROLE_CLOSES)
            open->depth -= open->depth > 0;
        if (tag_kind(tag) == EVENT_STILL_OPEN)
            open_span(open, tag_id(tag), ticks - cursor_varint(&fields));
        else if (schema->role & ROLE_OPENS)
            open_span(open, schema->subject == SUBJECT_NAME ? tag_id(tag) : 0, ticks);
        else if (tag_kind(tag) == EVENT_GAP)
            follow_gap(open, fields, ticks);
    }
    chunk->events = events;
}
