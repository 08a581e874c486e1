/* Stores each distinct definition once, and finds it again without a lock. */
#include "target/recorder/dictionary.h"

#include <pthread.h>

#include "core/format/payload.h"
#include "core/hash.h"
#include "target/recorder/recorder.h"
#include "target/recorder/thread.h"

/* The index moves to a larger table when it is two thirds full, since each page that it touches
 * costs the program a fault. A record takes three words or more, so the last table never gets that
 * full. */
enum {
    SMALL = 1 << 11,
    MEDIUM = 1 << 14,
    LARGE = RING_DICTIONARY_WORDS / 2
};

struct index {
    _Atomic uint32_t *slots; /* a record's offset + 1; released by append() */
    size_t size;
};

LARGE_ARRAY _Atomic uint32_t dictionary_slots[SMALL + MEDIUM + LARGE];
static const struct index indexes[] = {{dictionary_slots, SMALL},
                                       {dictionary_slots + SMALL, MEDIUM},
                                       {dictionary_slots + SMALL + MEDIUM, LARGE}};
static _Atomic(const struct index *) current = indexes; /* released by grow_index() */

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint32_t last_id;
LARGE_ARRAY uint64_t dictionary_words[RING_DICTIONARY_WORDS];
static uint64_t *const words = dictionary_words;
static uint32_t used_words;
static struct ring *mirror;
static uint32_t mirrored_words;

static void update_mirror(void)
{
    if (!mirror)
        return;
    memcpy(mirror->dictionary + mirrored_words, words + mirrored_words,
           (used_words - mirrored_words) * sizeof *words);
    mirrored_words = used_words;
    /* Acquired by the drain. */
    atomic_store_explicit(&mirror->dictionary_words, used_words, memory_order_release);
}

void dictionary_mirror(struct ring *ring)
{
    pthread_mutex_lock(&lock);
    mirror = ring;
    mirrored_words = 0;
    update_mirror();
    pthread_mutex_unlock(&lock);
}

void dictionary_start_child(void)
{
    pthread_mutex_init(&lock, NULL);
    mirror = NULL;
}

/* Returns the definition's id, or 0 with `*slot` at the empty place where it belongs. */
static uint32_t find(const struct index *index, enum event_kind kind, struct text payload,
                     _Atomic uint32_t **slot)
{
    for (size_t at = hash_bytes(payload.bytes, payload.size);; at++) {
        *slot = &index->slots[at & (index->size - 1)];
        uint32_t offset = atomic_load_explicit(*slot, memory_order_acquire);
        if (offset == 0)
            return 0;
        const uint64_t *record = &words[offset - 1];
        if (tag_kind((uint32_t)record[0]) == kind && record[1] == payload.size &&
            memcmp(&record[2], payload.bytes, payload.size) == 0)
            return tag_id((uint32_t)record[0]);
    }
}

/* A thread that still searches the old table finds nothing new there, and asks again under the
 * lock. */
static void grow_index(void)
{
    const struct index *index = current;
    if (index->size == LARGE || last_id < index->size / 3 * 2)
        return;
    for (size_t i = 0; i < index->size; i++) {
        uint32_t offset = index->slots[i];
        if (offset == 0)
            continue;
        const uint64_t *record = &words[offset - 1];
        _Atomic uint32_t *slot = NULL;
        find(index + 1, tag_kind((uint32_t)record[0]),
             (struct text){(const char *)&record[2], record[1]}, &slot);
        atomic_store_explicit(slot, offset, memory_order_relaxed);
    }
    current = index + 1;
}

static uint32_t append(enum event_kind kind, struct text payload, _Atomic uint32_t *slot)
{
    uint32_t offset = used_words;
    size_t length = record_words(payload.size);
    if (offset + length > RING_DICTIONARY_WORDS)
        return ID_UNDEFINED;
    uint64_t *record = &words[offset];
    record[0] = tag_of(kind, ++last_id) | TAG_HAS_PAYLOAD;
    record[1] = payload.size;
    memcpy(&record[2], payload.bytes, payload.size);
    atomic_signal_fence(memory_order_release); /* a fork at any point sees whole records */
    used_words += (uint32_t)length;
    update_mirror();
    atomic_store_explicit(slot, offset + 1, memory_order_release);
    return last_id;
}

/* Takes what it adds from `budget`, unless that is NULL. */
static uint32_t intern(enum event_kind kind, const void *fields, size_t *budget)
{
    struct encoder encoder = {0};
    payload_encode(&encoder, kind, fields);
    uint8_t bytes[encoder.size]; /* only as large as needed: this may be a signal handler's stack */
    encoder = (struct encoder){.out = bytes, .capacity = sizeof bytes};
    payload_encode(&encoder, kind, fields);
    struct text payload = {(const char *)bytes, sizeof bytes};

    _Atomic uint32_t *slot = NULL;
    uint32_t id = find(current, kind, payload, &slot);
    if (id)
        return id;
    pthread_mutex_lock(&lock);
    grow_index();
    id = find(current, kind, payload, &slot);
    size_t size = record_words(payload.size) * sizeof *words;
    if (!id && (!budget || *budget >= size)) {
        id = append(kind, payload, slot);
        if (budget)
            *budget -= size;
    }
    if (mirror && (encoder.cut || id == ID_UNDEFINED))
        atomic_fetch_add_explicit(&mirror->cut, 1, memory_order_relaxed);
    pthread_mutex_unlock(&lock);
    return id;
}

uint32_t recorder_define(enum event_kind kind, const void *fields)
{
    if (!thread_enter())
        return 0;
    uint32_t id = intern(kind, fields, NULL);
    thread_leave();
    return id;
}

/* There is no end of paths and labels, and they must leave room for a model's nodes. */
static uint32_t name_within(size_t *budget, struct text name, const char *otherwise)
{
    if (!thread_enter())
        return 0;
    uint32_t id = intern(EVENT_NAME, &(struct name_event){name}, budget);
    thread_leave();
    return id ? id : recorder_name(otherwise);
}

uint32_t recorder_path(struct text path)
{
    static size_t budget = sizeof dictionary_words / 2;
    return name_within(&budget, path, "(further paths)");
}

uint32_t recorder_label(struct text label)
{
    static size_t budget = sizeof dictionary_words / 8 * 3;
    return name_within(&budget, label, "(further names)");
}
