/* Adds up calls that are too many for an event each. ring.h says where the sums are kept. */
#include "target/recorder/process.h"
#include "target/recorder/thread.h"

/* A sum ends after this long, or this many calls, so that the timeline still shows when things
 * happened. That is about a millisecond on x86-64, and some tens on arm64. */
enum {
    LONGEST_SUM = 1 << 22,
    MOST_HEAP_CALLS = 1 << 14
};

static inline bool joins(const struct ring_sum *sum, uint32_t tag, const struct io_event *call)
{
    return sum->tag == tag && sum->io.op == call->op && sum->io.via == call->via &&
           sum->io.error == call->error && sum->io.device == call->device;
}

void recorder_add_io(uint32_t path, const struct io_event *call, uint64_t ticks)
{
    struct thread *thread = &this_thread;
    if (UNLIKELY(!thread_enter())) {
        process_count_drop(thread->number);
        return;
    }
    uint32_t tag = tag_of(EVENT_IO, path);
    for (uint32_t i = thread_open_sums(thread); i-- > 0;) {
        struct ring_sum *sum = &thread->chunk->sums[i];
        if (!joins(sum, tag, call))
            continue;
        if (UNLIKELY(ticks > sum->began + LONGEST_SUM)) {
            thread_close_sums(thread);
            break;
        }
        sum->io.calls += call->calls;
        sum->io.bytes += call->bytes;
        sum->io.duration += call->duration;
        sum->ticks = MAX(sum->ticks, ticks);
        thread_leave();
        return;
    }
    ticks = ticks ? ticks : recorder_now();
    thread_add_sum(thread, &(struct ring_sum){tag, ticks - call->duration, ticks, .io = *call});
    thread_leave();
}

__attribute__((noinline)) static void begin_heap_sum(struct thread *thread, struct heap_event use)
{
    thread_add_sum(thread, &(struct ring_sum){EVENT_HEAP, .ticks = recorder_now(), .heap = use});
}

/* NULL if there is none that may be added to. */
static inline struct heap_event *heap_sum(struct thread *thread)
{
    for (uint32_t i = thread_open_sums(thread); i-- > 0;) {
        struct ring_sum *sum = &thread->chunk->sums[i];
        if (sum->tag != EVENT_HEAP)
            continue;
        if (LIKELY(sum->heap.allocations + sum->heap.frees < MOST_HEAP_CALLS))
            return &sum->heap;
        thread_close_sums(thread);
        break;
    }
    return NULL;
}

static inline void add_heap(struct heap_event use)
{
    struct thread *thread = &this_thread;
    if (UNLIKELY(!thread_enter())) {
        process_count_drop(thread->number);
        return;
    }
    struct heap_event *sum = heap_sum(thread);
    if (LIKELY(sum)) {
        sum->allocations += use.allocations;
        sum->bytes += use.bytes;
        sum->frees += use.frees;
        sum->freed_bytes += use.freed_bytes;
        sum->peak = MAX(sum->peak, use.peak);
    } else {
        begin_heap_sum(thread, use);
    }
    thread_leave();
}

void recorder_add_allocation(uint64_t bytes, uint64_t live)
{
    add_heap((struct heap_event){.allocations = 1, .bytes = bytes, .peak = live});
}

void recorder_add_free(uint64_t bytes)
{
    add_heap((struct heap_event){.frees = 1, .freed_bytes = bytes});
}

void recorder_add_own_io(uint64_t read, uint64_t written)
{
    struct ring *ring = process_ring_if_any();
    if (!ring && SONDE_RECORDING() && thread_enter()) {
        ring = process_ring_for_sums();
        thread_leave();
    }
    if (ring) {
        ring->own_read += read;
        ring->own_written += written;
    }
}
