/* Times COUNT empty spans in one unbroken run, and two bare clock reads before and after it.
 * Prints the nanoseconds that each took. */
#include <stdio.h>
#include <stdlib.h>

#include "core/ring/clock.h"

#define UNTRACED __attribute__((no_instrument_function))

#if defined(WITH_SONDE)
#include <sonde/sonde.h>

static inline void span(void)
{
    SONDE_SPAN("span");
    __asm__ volatile("" ::: "memory");
}
#elif defined(WITH_LTTNG)
#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#define LTTNG_UST_TRACEPOINT_DEFINE
#include "lttng_events.h"

static inline void span(void)
{
    lttng_ust_tracepoint(bench, begin);
    __asm__ volatile("" ::: "memory");
    lttng_ust_tracepoint(bench, end);
}
#else
__attribute__((noinline)) static void span(void)
{
    __asm__ volatile("" ::: "memory");
}
#endif

UNTRACED static double time_clock_reads(long count)
{
    uint64_t start = clock_ns(CLOCK_MONOTONIC);
    for (long i = 0; i < count; i++) {
        __asm__ volatile("" : : "r"(clock_counter()) : "memory");
        __asm__ volatile("" : : "r"(clock_counter()) : "memory");
    }
    return (double)(clock_ns(CLOCK_MONOTONIC) - start) / (double)count;
}

UNTRACED static double time_spans(long count)
{
    uint64_t start = clock_ns(CLOCK_MONOTONIC);
    for (long i = 0; i < count; i++)
        span();
    return (double)(clock_ns(CLOCK_MONOTONIC) - start) / (double)count;
}

UNTRACED int main(int argc, char **argv)
{
    enum {
        FLOOR_COUNT = 3000000
    };
    long count = argc == 2 ? strtol(argv[1], NULL, 10) : 0;
    if (count <= 0) {
        fprintf(stderr, "usage: %s COUNT\n", argv[0]);
        return 2;
    }
    double before = time_clock_reads(FLOOR_COUNT);
    double spans = time_spans(count);
    double after = time_clock_reads(FLOOR_COUNT);
    printf("{\"span_ns\": %f, \"floor_ns\": %f}\n", spans, (before + after) / 2);
    return 0;
}
