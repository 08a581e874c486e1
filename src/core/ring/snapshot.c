/* Snapshots of a flight recorder. ring.h describes the protocol. */
#include "core/ring/snapshot.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

static void copy_chunk(struct ring_chunk *to, struct ring_chunk *from)
{
    uint32_t state = atomic_fetch_add(&from->state, CHUNK_PIN);
    uint64_t ticket = state & CHUNK_CLAIMED ? 0 : atomic_load(&from->ticket);
    if (ticket != 0) {
        uint32_t committed = atomic_load_explicit(&from->committed, memory_order_acquire);
        committed = MIN(committed, RING_CHUNK_WORDS);
        to->ticket = ticket;
        to->committed = committed;
        to->state = state & CHUNK_SEALED;
        to->ticks = from->ticks;
        to->thread = from->thread;
        to->tid = from->tid;
        to->serial = from->serial;
        to->preamble = MIN(from->preamble, committed);
        memcpy(to->name, from->name, sizeof to->name);
        memcpy(to->words, from->words, committed * sizeof *to->words);
        to->sums_at = committed;
        to->sum_count = chunk_sums(from, committed, to->sums);
    }
    atomic_fetch_sub(&from->state, CHUNK_PIN);
}

uint64_t records_count(const uint64_t *words, size_t count)
{
    uint64_t events = 0;
    struct text payload;
    for (size_t at = 0, length = 1; at < count && length > 0; at += length) {
        length = parse_record(words + at, count - at, &payload);
        events += event_is_counted(tag_kind((uint32_t)words[at]));
    }
    return events;
}

static int by_thread_and_ticket(const void *a, const void *b)
{
    const struct ring_chunk *left = *(struct ring_chunk *const *)a;
    const struct ring_chunk *right = *(struct ring_chunk *const *)b;
    if (left->thread != right->thread)
        return left->thread < right->thread ? -1 : 1;
    return (left->ticket > right->ticket) - (left->ticket < right->ticket);
}

/* Of one thread's chunks, keeps the one that it was in at `last_ticket`, and those that lead up to
 * it. If all of that time are gone, the next will do. */
static void keep_one_run(struct ring *copy, struct ring_chunk **chunks, size_t count,
                         uint64_t last_ticket)
{
    size_t last = count - 1;
    while (last > 0 && chunks[last]->ticket > last_ticket)
        last--;
    size_t first = last;
    while (first > 0 && chunks[first - 1]->serial + 1 == chunks[first]->serial &&
           chunks[first - 1]->state == CHUNK_SEALED)
        first--;

    for (size_t i = 0; i < count; i++) {
        struct ring_chunk *chunk = chunks[i];
        if (i < first)
            copy->overwritten += records_count(chunk->words, chunk->committed);
        if (i < first || i > last) {
            chunk->ticket = 0;
        } else if (i > first) {
            chunk->committed -= chunk->preamble;
            chunk->sums_at = chunk->committed;
            memmove(chunk->words, chunk->words + chunk->preamble,
                    chunk->committed * sizeof *chunk->words);
        }
    }
}

static void copy_header(struct ring *copy, struct ring *ring, uint32_t chunk_count)
{
    copy->magic = RING_MAGIC;
    copy->chunk_count = chunk_count;
    copy->pid = ring->pid;
    copy->parent = ring->parent;
    memcpy(copy->name, ring->name, sizeof copy->name);
    copy->cut = ring->cut;
    copy->overwritten = ring->overwritten;
    for (int i = 0; i < RING_COUNTER_SHARDS; i++)
        copy->dropped[i].value = ring->dropped[i].value;

    uint32_t words = atomic_load_explicit(&ring->dictionary_words, memory_order_acquire);
    copy->dictionary_words = words = MIN(words, RING_DICTIONARY_WORDS);
    memcpy(copy->dictionary, ring->dictionary, words * sizeof *copy->dictionary);
}

struct ring *snapshot_copy(struct ring *ring, uint32_t chunk_count)
{
    struct ring *copy = aligned_alloc(_Alignof(struct ring), ring_size(chunk_count));
    struct ring_chunk **chunks = calloc(chunk_count, sizeof *chunks);
    if (!copy || !chunks) {
        free(copy);
        copy = NULL;
        goto done;
    }
    memset(copy, 0, offsetof(struct ring, dictionary));

    /* Newest first, away from the writers: what they reach before we do is the oldest. */
    uint64_t last_ticket = atomic_load(&ring->tickets);
    uint64_t hand = atomic_load(&ring->hand) % chunk_count;
    size_t count = 0;
    for (uint32_t back = 1; back <= chunk_count; back++) {
        uint32_t index = (uint32_t)((hand + chunk_count - back) % chunk_count);
        if (atomic_load(&ring->free[index / 64]) >> index % 64 & 1) {
            copy->free[index / 64] |= 1ULL << index % 64;
            continue;
        }
        copy->chunks[index].ticket = 0;
        copy_chunk(&copy->chunks[index], &ring->chunks[index]);
        if (copy->chunks[index].ticket != 0)
            chunks[count++] = &copy->chunks[index];
    }
    copy_header(copy, ring, chunk_count); /* last, so that the dictionary defines every id */
    copy->tickets = UINT64_MAX;

    qsort(chunks, count, sizeof *chunks, by_thread_and_ticket);
    for (size_t start = 0, end = 0; start < count; start = end) {
        while (end < count && chunks[end]->thread == chunks[start]->thread)
            end++;
        keep_one_run(copy, chunks + start, end - start, last_ticket);
    }
done:
    free(chunks);
    return copy;
}

int snapshot_write(struct ring *copy, uint32_t process, struct writer *writer,
                   const struct clock *clock)
{
    struct drain *drain =
        copy ? drain_new(copy, ring_size(copy->chunk_count), process, writer, clock) : NULL;
    if (drain)
        drain_finish(drain);
    free(copy);
    return drain ? 0 : ENOMEM;
}

const char *trigger_reason(enum trigger trigger)
{
    return trigger == TRIGGER_ERROR        ? "on the first error"
           : trigger == TRIGGER_SLOW_TOKEN ? "after a slow token"
           : trigger == TRIGGER_LATE_TOKEN ? "while a token was overdue"
                                           : "on request";
}

void snapshot_explain(enum trigger trigger, struct writer *writer, const struct clock *clock)
{
    char message[80];
    snprintf(message, sizeof message, "This is a flight recorder's snapshot, taken %s.",
             trigger_reason(trigger));
    struct notice_event notice = {text_of("snapshot"), false, text_of(message),
                                  text_of("The program ran on. Spans that were open are marked.")};
    writer_note(writer, 0, clock_elapsed(clock), EVENT_NOTICE, &notice);
}
