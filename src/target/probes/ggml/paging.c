/* Compares the pages that each weight has in memory before and after a batch that had to wait for
 * the disk.
 *
 * The kernel's page map takes milliseconds a gigabyte to read, so the count from before is kept
 * from batch to batch, for as long as the process's mapped pages do not change in number. */
#include "target/probes/ggml/paging.h"

#include <fcntl.h>

#include "core/small_file.h"
#include "target/probes/ggml/cost.h"
#include "target/probes/interpose/registry.h"
#include "target/recorder/recorder.h"

enum {
    MOST_BUFFERS = 256,
    PAGES_AT_ONCE = 2048,
    /* The number of mapped pages is read this often, and when the program has stood still. */
    CHECK_EVERY_NS = 250000000,
    STANDSTILL_NS = 5000000,
    /* It may rise by this much, as it does when the ring grows. */
    HARMLESS_PAGES = 256,
    /* A count is followed by this many times its duration without one, unless pages come in. */
    REST_FACTOR = 500
};

static const uint64_t PAGE_IS_PRESENT = 1ULL << 63;

struct weight {
    const struct ggml_buffer *buffer;
    uintptr_t start;
    uint64_t size;
    uint64_t resident; /* bytes, at the last count */
    char name[128];
};

static _Atomic(const struct ggml_buffer *) buffers[MOST_BUFFERS];
static atomic_size_t buffers_used;

/* Batches only try it, so they neither wait for each other nor hang in a forked child. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    struct weight *weights;
    size_t count;
    size_t capacity;
    bool is_current; /* the last count */
    bool is_paging;  /* the last batch was */
    int64_t mapped_pages;
    uint64_t checked_ns;
    uint64_t ended_ns;
    uint64_t rest_until_ns;
} watch;

static _Atomic(const struct ggml_buffer *) *place_of(const struct ggml_buffer *buffer)
{
    for (size_t i = 0, used = buffers_used; i < used; i++) {
        if (buffers[i] == buffer)
            return &buffers[i];
    }
    return NULL;
}

void paging_add_buffer(const struct ggml_buffer *buffer)
{
    pthread_mutex_lock(&lock);
    _Atomic(const struct ggml_buffer *) *place = place_of(NULL);
    if (place)
        *place = buffer;
    else if (buffers_used < MOST_BUFFERS)
        buffers[buffers_used++] = buffer;
    pthread_mutex_unlock(&lock);
}

void paging_remove_buffer(const struct ggml_buffer *buffer)
{
    _Atomic(const struct ggml_buffer *) *place = buffer ? place_of(buffer) : NULL;
    if (!place)
        return;
    pthread_mutex_lock(&lock);
    *place = NULL;
    size_t kept = 0;
    for (size_t i = 0; i < watch.count; i++) {
        if (watch.weights[i].buffer != buffer)
            watch.weights[kept++] = watch.weights[i];
    }
    watch.count = kept;
    pthread_mutex_unlock(&lock);
}

void paging_add_weight(const struct ggml_buffer *buffer, const struct ggml_tensor *tensor)
{
    if (!buffer || !place_of(buffer))
        return;
    pthread_mutex_lock(&lock);
    /* A tied output is the embedding once more. */
    bool is_known = false;
    for (size_t i = 0; i < watch.count; i++)
        is_known |= watch.weights[i].start == (uintptr_t)tensor_address(tensor);
    if (!is_known && RESERVE(watch.weights, watch.capacity, watch.count + 1)) {
        struct weight *weight = &watch.weights[watch.count++];
        *weight = (struct weight){buffer, (uintptr_t)tensor_address(tensor),
                                  (uint64_t)tensor_bytes(tensor)};
        strncpy(weight->name, tensor_name(tensor), sizeof weight->name - 1);
        watch.is_current = false;
        watch.rest_until_ns = 0;
    }
    pthread_mutex_unlock(&lock);
}

static int64_t mapped_pages(void)
{
    char text[128];
    small_file_read("/proc/self/statm", text, sizeof text);
    return number_in(text, 2);
}

LARGE_ARRAY uint64_t page_map_entries[PAGES_AT_ONCE];

/* In bytes, or -1. */
static int64_t resident_part(int page_map, const struct weight *weight)
{
    uint64_t *entries = page_map_entries;
    uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE);
    uintptr_t end = weight->start + weight->size;
    uint64_t bytes = 0;
    for (uint64_t first = weight->start / page; first * page < end; first += PAGES_AT_ONCE) {
        size_t count = MIN((end - 1) / page + 1 - first, (size_t)PAGES_AT_ONCE);
        if (pread(page_map, entries, count * sizeof *entries, (off_t)(first * sizeof *entries)) !=
            (ssize_t)(count * sizeof *entries))
            return -1;
        for (uint64_t i = 0, at = first * page; i < count; i++, at += page) {
            if (entries[i] & PAGE_IS_PRESENT)
                bytes += MIN(at + page, end) - MAX(at, weight->start);
        }
    }
    return (int64_t)bytes;
}

static void count_pages(bool tells_rises)
{
    uint64_t began_ns = clock_ns(CLOCK_MONOTONIC);
    int page_map = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    watch.is_current = page_map >= 0;
    for (size_t i = 0; i < watch.count && watch.is_current; i++) {
        struct weight *weight = &watch.weights[i];
        int64_t resident = resident_part(page_map, weight);
        watch.is_current = resident >= 0;
        if (tells_rises && resident > (int64_t)weight->resident)
            EMIT(PAGED_IN, paged_in, recorder_name(weight->name),
                 (uint64_t)resident - weight->resident);
        weight->resident = (uint64_t)resident;
    }
    if (page_map >= 0)
        close(page_map);
    watch.mapped_pages = mapped_pages();
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    watch.rest_until_ns = now + (now - began_ns) * REST_FACTOR;
}

static void check_count(uint64_t now)
{
    OWN_WORK();
    watch.checked_ns = now;
    int64_t rise = mapped_pages() - watch.mapped_pages;
    watch.is_current &= rise >= 0 && rise <= HARMLESS_PAGES;
    if (!watch.is_current &&
        (watch.is_paging || rise < -HARMLESS_PAGES || now >= watch.rest_until_ns))
        count_pages(false);
}

void paging_before_batch(void)
{
    if (buffers_used == 0 || !recorder_is_live() || pthread_mutex_trylock(&lock) != 0)
        return;
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    if (watch.count > 0 && (watch.is_paging || now - watch.checked_ns > CHECK_EVERY_NS ||
                            now - watch.ended_ns > STANDSTILL_NS))
        check_count(now);
    pthread_mutex_unlock(&lock);
}

void paging_after_batch(void)
{
    if (buffers_used == 0 || !recorder_is_live() || pthread_mutex_trylock(&lock) != 0)
        return;
    watch.is_paging = watch.count > 0 && recorder_wants_detail() && recorder_usage_had_faults();
    if (watch.is_paging) {
        OWN_WORK();
        count_pages(watch.is_current);
    }
    watch.ended_ns = clock_ns(CLOCK_MONOTONIC);
    pthread_mutex_unlock(&lock);
}
