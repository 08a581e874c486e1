/* Records a span's begin or end without a call. This file serves the macros of sonde/span.h, and
 * nothing in it is for a program to use.
 *
 * While something records, `sonde_active` says where each thread keeps its place in the buffer, and
 * in which layout. A libsonde with another layout gives another number, and a program that was
 * compiled with this header then calls the library for every event. */
#ifndef SONDE_INLINE_H
#define SONDE_INLINE_H

#include <sonde/base.h>

enum {
    /* The low bits of `sonde_active`. The others are an offset from the thread pointer. Layout 1
     * is that of a library that must always be called. */
    SONDE_LAYOUT_BITS_ = 15,
    SONDE_LAYOUT_ = 2,

    /* An event's tag is its kind, and above it the id of its name. */
    SONDE_KIND_BEGIN_ = 17,
    SONDE_KIND_NEXT_ = 18,
    SONDE_KIND_END_ = 19,
    SONDE_ID_SHIFT_ = 8,

    /* So many words past the limit are the thread's own too, and may be fetched. */
    SONDE_WORDS_AHEAD_ = 32
};

/* A thread's own. Any change to it, or to what sonde_put_() does with it, needs a new layout. */
typedef struct __attribute__((aligned(SONDE_LAYOUT_BITS_ + 1))) sonde_place_ {
    uint64_t ticks;   /* of the last event */
    uint64_t longest; /* the library wants to see an event that comes more ticks after it */
    uint64_t *words;
    uint32_t *committed;
    const uint32_t *running; /* 0 while paused */
    uint32_t used;           /* words */
    uint32_t limit;          /* 0 sends every event to the library */
    bool busy;               /* a signal handler must keep out */
} sonde_place_;

#define SONDE_INLINE_ __attribute__((always_inline)) static inline

#if !defined(SONDE_DISABLE) && defined(__LP64__) && (defined(__x86_64__) || defined(__aarch64__))

/* The CPU's own counter. Not serialising: a fence would double its cost to gain a few cycles. */
SONDE_INLINE_ uint64_t sonde_counter_(void)
{
#ifdef __x86_64__
    return __builtin_ia32_rdtsc();
#else
    uint64_t ticks;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
    return ticks;
#endif
}

/* Volatile, since a coroutine may go on in another thread. */
SONDE_INLINE_ char *sonde_thread_pointer_(void)
{
    char *pointer;
#ifdef __x86_64__
    __asm__ volatile("mov {%%fs:0, %0|%0, qword ptr fs:[0]}" : "=r"(pointer));
#else
    __asm__ volatile("mrs %0, tpidr_el0" : "=r"(pointer));
#endif
    return pointer;
}

/* For writing, since the recorder's core read the line last. Compilers know that instruction of
 * x86-64 only from a flag. */
SONDE_INLINE_ void sonde_prefetch_(const uint64_t *word)
{
#ifdef __x86_64__
    __asm__("prefetchw %0" : : "m"(*word));
#else
    __builtin_prefetch(word, 1);
#endif
}

/* Records an event at `ticks`, or now if that is 0. Returns false if the library has to. */
SONDE_INLINE_ bool sonde_put_(sonde_place_ *place, uint32_t tag, uint64_t ticks)
{
    if (__builtin_expect(place->busy, 0))
        return false;
    place->busy = true;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    const uint32_t used = place->used;
    bool is_put = false;
    if (__builtin_expect(used < place->limit && __atomic_load_n(place->running, __ATOMIC_RELAXED),
                         1)) {
        const uint64_t now = ticks ? ticks : sonde_counter_();
        const uint64_t delta = now - place->ticks;
        if (__builtin_expect(delta <= place->longest, 1)) {
            place->words[used] = delta << 32 | tag;
            sonde_prefetch_(place->words + used + SONDE_WORDS_AHEAD_);
            place->ticks = now;
            place->used = used + 1;
            /* Acquired by the drain's list_pending(). */
            __atomic_store_n(place->committed, used + 1, __ATOMIC_RELEASE);
            is_put = true;
        }
    }
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    place->busy = false;
    return is_put;
}

/* The same for the calling thread. */
SONDE_INLINE_ bool sonde_put_here_(uint32_t tag)
{
    const int active = __atomic_load_n(&sonde_active, __ATOMIC_RELAXED);
    if (__builtin_expect((active & SONDE_LAYOUT_BITS_) != SONDE_LAYOUT_, 0))
        return false;
    void *place = sonde_thread_pointer_() + active - SONDE_LAYOUT_;
#ifdef __cplusplus
    return sonde_put_(static_cast<sonde_place_ *>(place), tag, 0);
#else
    return sonde_put_(place, tag, 0);
#endif
}

#else

SONDE_INLINE_ bool sonde_put_here_(uint32_t tag)
{
    (void)tag;
    return false;
}

#endif

#endif
