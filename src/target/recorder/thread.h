/* A thread's way into the ring. The hot path is here; thread.c has everything rare. */
#ifndef TARGET_RECORDER_THREAD_H
#define TARGET_RECORDER_THREAD_H

#include "core/ring/clock.h"
#include "core/ring/ring.h"
#include "target/recorder/own_work.h"
#include "target/recorder/system/cpu_check.h"

struct thread {
    struct ring *ring;        /* that the rest is about */
    struct ring_chunk *chunk; /* NULL before the first event, and while events are dropped */
    uint64_t ticks;           /* of the last event */
    uint32_t used;            /* words of the chunk */
    uint32_t hot_limit;       /* 0 sends every event down the slow path */
    bool busy;                /* inside the recorder: a signal handler must keep out */
    struct cpu_check cpu;

    uint32_t sums;  /* in the chunk's header; while there are any, `hot_limit` is 0 */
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
    if (UNLIKELY(this_thread.busy))
        return false;
    this_thread.busy = true;
    atomic_signal_fence(memory_order_seq_cst);
    return true;
}

static inline void thread_leave(void)
{
    atomic_signal_fence(memory_order_seq_cst);
    this_thread.busy = false;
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
    struct thread *thread = &this_thread;
    if (LIKELY(thread_enter())) {
        uint32_t used = thread->used;
        if (LIKELY(used < thread->hot_limit && ring_is_running(thread->ring))) {
            uint64_t now = ticks ? ticks : clock_counter();
            uint64_t delta = now - thread->ticks;
            if (LIKELY(delta <= thread->cpu.interval)) {
                struct ring_chunk *chunk = thread->chunk;
                chunk->words[used] = delta << 32 | tag;
                thread->ticks = now;
                thread->used = used + 1;
                /* Acquired by the drain's list_pending(). */
                atomic_store_explicit(&chunk->committed, used + 1, memory_order_release);
                thread_leave();
                return;
            }
        }
        thread_leave();
    }
    thread_emit(tag, NULL, ticks);
}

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
