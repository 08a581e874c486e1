/* The clock that events are stamped with, and its conversion to nanoseconds. */
#ifndef CORE_RING_CLOCK_H
#define CORE_RING_CLOCK_H

#include <sonde/inline.h>
#include <sys/resource.h>
#include <time.h>

#include "core/common.h"

enum clock_source {
    CLOCK_SOURCE_SYSTEM,
    CLOCK_SOURCE_COUNTER
};

static inline uint64_t clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static inline uint64_t rusage_cpu_ns(const struct rusage *usage)
{
    return (uint64_t)(usage->ru_utime.tv_sec + usage->ru_stime.tv_sec) * 1000000000 +
           (uint64_t)(usage->ru_utime.tv_usec + usage->ru_stime.tv_usec) * 1000;
}

#if !defined(__x86_64__) && !defined(__aarch64__)
#error "Sonde supports x86-64 and arm64"
#endif

INLINED uint64_t clock_counter(void)
{
    return sonde_counter_();
}

static inline uint64_t clock_ticks(enum clock_source source)
{
    return LIKELY(source == CLOCK_SOURCE_COUNTER) ? clock_counter() : clock_ns(CLOCK_MONOTONIC);
}

/* Measures the tick's length while a recording runs, so that nothing sleeps to calibrate. */
struct clock {
    enum clock_source source;
    uint64_t origin;     /* ticks at the start */
    uint64_t origin_ns;  /* the same moment on CLOCK_MONOTONIC_RAW */
    uint64_t settled;    /* the tick's length, once it is known well enough to stop measuring */
    uint64_t stopped_at; /* if not 0, the recording is over and this is its last tick */
};

/* Takes the counter where the kernel trusts it too, unless SONDE_CLOCK is "monotonic". */
struct clock clock_start(void);
const char *clock_name(enum clock_source source);

/* Ticks since the start. */
uint64_t clock_elapsed(const struct clock *clock);

/* In nanoseconds, with 32 bits of fraction. */
uint64_t clock_tick_length(struct clock *clock);

#endif
