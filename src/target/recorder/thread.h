/* A thread's way into the ring. The hot path is in sonde/inline.h; thread.c has everything rare. */
#ifndef TARGET_RECORDER_THREAD_H
#define TARGET_RECORDER_THREAD_H

#include "core/ring/clock.h"
#include "core/ring/ring.h"
#include "target/recorder/own_work.h"
#include "target/recorder/system/cpu_check.h"

struct thread {
    sonde_place_ place;       /* in the chunk */
    struct ring *ring;        /* that the rest is about */
    struct ring_chunk *chunk; /* NULL before the first event, and while events are dropped */
    struct cpu_check cpu;

    uint32_t sums;  /* in the chunk's header; while there are any, `place.limit` is 0 */
    bool has_ended; /* its destructor has run, and may not run again */
    bool wants_new_chunk;
    bool in_gap;
    bool has_own_name;
    struct gap_event gap;
    struct thread_pulse *pulse; /* NULL unless it has worked, or serves a client */
    uint32_t number;
    uint32_t tid;
    uint32_t chunks_taken;
    uint32_t gaps;
    uint32_t epochs_begun; /* for other reasons */
    char name[sizeof((struct ring_chunk *)0)->name];
};

extern THREAD_LOCAL struct thread this_thread;

static inline bool thread_enter(void)
{
    if (UNLIKELY(this_thread.place.busy))
        return false;
    this_thread.place.busy = true;
    atomic_signal_fence(memory_order_seq_cst);
    return true;
}

static inline void thread_leave(void)
{
    atomic_signal_fence(memory_order_seq_cst);
    this_thread.place.busy = false;
}

static inline bool ring_is_running(struct ring *ring)
{
    return atomic_load_explicit(&ring->running, memory_order_relaxed);
}

/* Records an event of any shape, at `ticks`, or now if that is 0. */
void thread_emit(uint32_t tag, const void *fields, uint64_t ticks);

/* The same for an event without a payload. */
static inline void thread_emit_word(uint32_t tag, uint64_t ticks)
{
    if (UNLIKELY(!sonde_put_(&this_thread.place, tag, ticks)))
        thread_emit(tag, NULL, ticks);
}

/* What `sonde_active` is while something records. */
int thread_layout(void);

/* These three are for sums.c, between thread_enter() and thread_leave(). */

/* How many of the chunk's sums may be added to. */
static inline uint32_t thread_open_sums(const struct thread *thread)
{
    return thread->sums && !thread->wants_new_chunk && ring_is_running(thread->ring) ? thread->sums
                                                                                     : 0;
}

/* Adds a sum, unless the recording is paused or has no room. */
void thread_add_sum(struct thread *thread, const struct ring_sum *sum);

/* Turns the sums into records. */
void thread_close_sums(struct thread *thread);

/* Has the next event say how long the thread has been off the CPU. */
static inline void thread_check_cpu_soon(void)
{
    this_thread.cpu.due = this_thread.cpu.waited ? this_thread.cpu.due : 0;
}

bool thread_watch_exits(void);
void thread_start_child(void);

/* Changes recorder_epoch(). */
void thread_begin_epoch(void);

#endif
