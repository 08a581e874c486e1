/* An external merge sort. */
#include "tool/trace/import/sorter.h"

#include <errno.h>
#include <unistd.h>

#include "core/format/events.h"
#include "tool/base/files.h"
#include "tool/base/producer.h"

enum {
    WRITE_SIZE = 256 << 10,
    MOST_READ_SIZE = 128 << 10,
    LEAST_READ_SIZE = 16 << 10,
    PREFETCHED = 16,
    INSERTION_LIMIT = 8,
    FEW_MAJORS = 1024,
    LARGEST_RECORD = PACKED_ITEM_ROOM + EVENT_MAX_PAYLOAD
};

_Static_assert(LARGEST_RECORD <= LEAST_READ_SIZE, "any item fits");

struct entry {
    struct sort_key key;
    const struct item *item;
};

struct run {
    uint64_t start; /* in the file */
    uint64_t end;
    uint64_t unread; /* the offset of what is not yet in the buffer */
    char *buffer;
    size_t at;
    size_t filled;
    struct entry head;
    struct item *item; /* the head's, with room for its payload */
};

struct sorter {
    struct sort_order order;
    size_t memory;
    char *bytes; /* items, each followed by its payload */
    size_t size;
    size_t capacity;
    size_t count;
    struct entry *entries; /* and as many again, for merging */
    size_t entry_capacity;
    size_t next_entry;

    int file; /* or -1 */
    uint64_t file_size;
    VECTOR(struct run) runs;
    size_t read_size;
    struct run **heap; /* of those that have items left, the first on top */
    size_t heap_size;

    /* From a sorter_rewind() until the last item, all that is above is the merger's. */
    char apart[CACHE_LINE];
    struct producer *merger;
    struct text merged; /* items that it has handed over, each followed by its payload */
};

static size_t size_of(const struct item *item)
{
    return sizeof *item + roundup(item->payload_size, _Alignof(struct item));
}

static inline void copy_item(char *out, const struct item *item, const char *payload)
{
    memcpy(out, item, sizeof *item);
    if (item->payload_size > 0)
        memcpy(out + sizeof *item, payload, item->payload_size);
}

static void close_file(void *context)
{
    struct sorter *sorter = context;
    if (sorter->file >= 0)
        close(sorter->file);
}

struct sorter *sorter_new(struct sort_order order, size_t memory)
{
    struct sorter *sorter = NEW(struct sorter);
    *sorter = (struct sorter){order, memory, .file = -1};
    defer(close_file, sorter);
    return sorter;
}

static inline int compare(const struct sort_order *order, const struct entry *a,
                          const struct entry *b)
{
    if (a->key.major != b->key.major)
        return a->key.major < b->key.major ? -1 : 1;
    if (a->key.minor != b->key.minor)
        return a->key.minor < b->key.minor ? -1 : 1;
    return order->tie ? order->tie(a->item, b->item) : 0;
}

/* In memory */

static void sort_by_insertion(const struct sort_order *order, struct entry *entries, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        struct entry entry = entries[i];
        size_t at = i;
        for (; at > 0 && compare(order, &entry, &entries[at - 1]) < 0; at--)
            entries[at] = entries[at - 1];
        entries[at] = entry;
    }
}

/* How many of them belong before `entry`, if it came after them. */
static size_t place_among(const struct sort_order *order, const struct entry *entries, size_t count,
                          const struct entry *entry)
{
    size_t low = 0;
    while (low < count) {
        size_t middle = (low + count) / 2;
        if (compare(order, entry, &entries[middle]) < 0)
            count = middle;
        else
            low = middle + 1;
    }
    return low;
}

/* Most files are nearly in order. Unlike qsort(), this then moves only what is out of place. */
static void merge(const struct sort_order *order, struct entry *entries, size_t half, size_t count,
                  struct entry *spare)
{
    struct entry *right = entries + half;
    if (compare(order, right, right - 1) >= 0)
        return;
    struct entry *out = entries + place_among(order, entries, half, right);
    const struct entry *left_end = mempcpy(spare, out, (size_t)(right - out) * sizeof *out);
    for (const struct entry *left = spare; left < left_end;)
        *out++ = right < entries + count && compare(order, right, left) < 0 ? *right++ : *left++;
}

/* It merges two parts of one size as soon as it has them, while they are still in the cache. The
 * parts that are left then are the bits of the count. */
static void sort_entries(const struct sort_order *order, struct entry *entries, size_t count,
                         struct entry *spare)
{
    for (size_t done = INSERTION_LIMIT; done < count + INSERTION_LIMIT; done += INSERTION_LIMIT) {
        size_t end = MIN(done, count);
        sort_by_insertion(order, entries + done - INSERTION_LIMIT, end + INSERTION_LIMIT - done);
        for (size_t half = INSERTION_LIMIT; done % (2 * half) == 0; half *= 2)
            merge(order, entries + done - 2 * half, half, end + 2 * half - done, spare);
    }
    size_t start = roundup(count, (size_t)INSERTION_LIMIT);
    for (start &= start - 1; start > 0; start &= start - 1) {
        size_t half = start & -start;
        merge(order, entries + start - half, half, count - start + half, spare);
    }
}

/* Threads take turns in a file, but each one's items are nearly in order. So where the major keys
 * are as few as threads are, one pass that gathers them leaves little to merge. */
static void gather_by_major(struct entry *entries, size_t count, struct entry *spare)
{
    size_t places[FEW_MAJORS + 1] = {0};
    for (size_t i = 0; i < count; i++) {
        if (entries[i].key.major >= FEW_MAJORS)
            return;
        places[entries[i].key.major + 1]++;
    }
    for (size_t major = 1; major < FEW_MAJORS; major++)
        places[major] += places[major - 1];
    for (size_t i = 0; i < count; i++)
        spare[places[entries[i].key.major]++] = entries[i];
    memcpy(entries, spare, count * sizeof *entries);
}

static void sort_memory(struct sorter *sorter)
{
    size_t needed = 2 * sorter->count;
    if (!sorter->entries || sorter->entry_capacity < needed) {
        sorter->entries = reallocate(sorter->entries, needed, sizeof *sorter->entries);
        sorter->entry_capacity = needed;
    }
    for (size_t i = 0, at = 0; i < sorter->count; i++) {
        const struct item *item = (const struct item *)(sorter->bytes + at);
        sorter->entries[i] = (struct entry){sorter->order.key(item), item};
        at += size_of(item);
    }
    gather_by_major(sorter->entries, sorter->count, sorter->entries + sorter->count);
    sort_entries(&sorter->order, sorter->entries, sorter->count, sorter->entries + sorter->count);
}

static void release_memory(struct sorter *sorter)
{
    release(sorter->bytes);
    release(sorter->entries);
    sorter->bytes = NULL;
    sorter->entries = NULL;
    sorter->capacity = sorter->entry_capacity = 0;
}

/* On disk */

static _Noreturn void refuse(const char *what, int error)
{
    fail("cannot %s a temporary file in %s: %s\nA large import is sorted there, and may need half "
         "as much room as its JSON. TMPDIR names another place.",
         what, scratch_parent(), strerror(error));
}

static void write_bytes(struct sorter *sorter, struct text bytes)
{
    while (bytes.size > 0) {
        ssize_t written = write(sorter->file, bytes.bytes, bytes.size);
        if (written <= 0)
            refuse("write", written < 0 ? errno : ENOSPC);
        bytes = text_after(bytes, (size_t)written);
        sorter->file_size += (size_t)written;
    }
}

static void write_run(struct sorter *sorter)
{
    if (sorter->file < 0)
        sorter->file = file_for_scratch();
    if (sorter->file < 0)
        refuse("make", errno);
    sort_memory(sorter);
    uint64_t start = sorter->file_size;
    char *buffer = reallocate(NULL, WRITE_SIZE, 1);
    size_t used = 0;
    const struct item *before = &(const struct item){0};
    for (size_t i = 0; i < sorter->count; i++) {
        const struct item *item = sorter->entries[i].item;
        __builtin_prefetch(sorter->entries[MIN(i + PREFETCHED, sorter->count - 1)].item);
        if (used + LARGEST_RECORD > WRITE_SIZE) {
            write_bytes(sorter, (struct text){buffer, used});
            used = 0;
        }
        used += item_pack(buffer + used, item, before);
        if (item->payload_size > 0)
            memcpy(buffer + used, sorted_payload(item), item->payload_size);
        used += item->payload_size;
        before = item;
    }
    write_bytes(sorter, (struct text){buffer, used});
    release(buffer);
    *vector_push(&sorter->runs) = (struct run){start, sorter->file_size};
    sorter->size = sorter->count = 0;
}

void sorter_add(struct sorter *sorter, const struct item *item, const char *payload)
{
    size_t size = size_of(item);
    if (sorter->count > 0 && sorter->size + size > sorter->memory)
        write_run(sorter);
    if (sorter->size + size > sorter->capacity) {
        sorter->capacity = MAX(MIN(2 * sorter->capacity, sorter->memory), sorter->size + size);
        sorter->bytes = reallocate(sorter->bytes, sorter->capacity, 1);
    }
    copy_item(sorter->bytes + sorter->size, item, payload);
    sorter->size += size;
    sorter->count++;
}

static void read_more(struct sorter *sorter, struct run *run)
{
    run->filled -= run->at;
    memmove(run->buffer, run->buffer + run->at, run->filled);
    run->at = 0;
    ssize_t got =
        pread(sorter->file, run->buffer + run->filled,
              MIN(sorter->read_size - run->filled, run->end - run->unread), (off_t)run->unread);
    if (got <= 0)
        refuse("read", got < 0 ? errno : EIO);
    run->filled += (size_t)got;
    run->unread += (size_t)got;
}

/* Returns false at the run's end. */
static bool read_head(struct sorter *sorter, struct run *run)
{
    while (run->filled - run->at < LARGEST_RECORD && run->unread < run->end)
        read_more(sorter, run);
    if (run->at >= run->filled)
        return false;
    struct item *item = run->item;
    run->at += item_unpack(run->buffer + run->at, item);
    if (item->payload_size > 0)
        memcpy(item + 1, run->buffer + run->at, item->payload_size);
    run->at += item->payload_size;
    run->head = (struct entry){sorter->order.key(item), item};
    return true;
}

static inline bool comes_first(const struct sorter *sorter, const struct run *a,
                               const struct run *b)
{
    int order = compare(&sorter->order, &a->head, &b->head);
    return order ? order < 0 : a < b;
}

static void sift_down(struct sorter *sorter, size_t at)
{
    struct run **heap = sorter->heap;
    struct run *run = heap[at];
    for (size_t child = 0; (child = 2 * at + 1) < sorter->heap_size; at = child) {
        child += child + 1 < sorter->heap_size && comes_first(sorter, heap[child + 1], heap[child]);
        if (comes_first(sorter, run, heap[child]))
            break;
        heap[at] = heap[child];
    }
    heap[at] = run;
}

/* On a thread of its own, since the steps after the reading leave a core idle. */
static void merge_runs(struct producer *output, void *context)
{
    struct sorter *sorter = context;
    string_builder *batch = producer_batch(output);
    for (; sorter->heap_size > 0; sift_down(sorter, 0)) {
        const struct item *item = sorter->heap[0]->item;
        if (batch->count + size_of(item) > batch->capacity) {
            batch->capacity = 2 * (batch->count + size_of(item));
            batch->items = reallocate(batch->items, batch->capacity, 1);
        }
        copy_item(batch->items + batch->count, item, sorted_payload(item));
        batch->count += size_of(item);
        producer_may_send(output);
        if (!read_head(sorter, sorter->heap[0]))
            sorter->heap[0] = sorter->heap[--sorter->heap_size];
    }
}

static void begin_merge(struct sorter *sorter)
{
    if (sorter->count > 0)
        write_run(sorter);
    release_memory(sorter);
    sorter->read_size =
        MAX(MIN(sorter->memory / sorter->runs.count, MOST_READ_SIZE), LEAST_READ_SIZE);
    sorter->heap = reallocate(sorter->heap, sorter->runs.count, sizeof(struct run *));
    sorter->heap_size = 0;
    vector_each (run, &sorter->runs) {
        run->buffer = run->buffer ?: allocate(sorter->read_size + PACKED_ITEM_ROOM, 1);
        run->item = run->item ?: allocate(sizeof *run->item + EVENT_MAX_PAYLOAD, 1);
        *run->item = (struct item){0};
        run->unread = run->start;
        run->at = run->filled = 0;
        if (read_head(sorter, run))
            sorter->heap[sorter->heap_size++] = run;
    }
    for (size_t i = sorter->heap_size / 2; i-- > 0;)
        sift_down(sorter, i);
    sorter->merger = producer_start(merge_runs, sorter);
}

void sorter_rewind(struct sorter *sorter)
{
    sorter->next_entry = 0;
    if (sorter->runs.count > 0)
        begin_merge(sorter);
    else if (sorter->count > 0 && !sorter->entries)
        sort_memory(sorter);
}

const struct item *sorter_next(struct sorter *sorter)
{
    if (sorter->runs.count == 0)
        return sorter->next_entry < sorter->count ? sorter->entries[sorter->next_entry++].item
                                                  : NULL;
    if (sorter->merged.size == 0 && sorter->merger)
        sorter->merged = producer_next(sorter->merger);
    if (sorter->merged.size == 0) {
        sorter->merger = NULL;
        return NULL;
    }
    const struct item *item = (const struct item *)sorter->merged.bytes;
    sorter->merged = text_after(sorter->merged, size_of(item));
    return item;
}

void sorter_clear(struct sorter *sorter)
{
    close_file(sorter);
    release_memory(sorter);
    vector_each (run, &sorter->runs) {
        release(run->buffer);
        release(run->item);
    }
    release(sorter->runs.items);
    release(sorter->heap);
    *sorter = (struct sorter){sorter->order, sorter->memory, .file = -1};
}
