/* Times COUNT empty spans in one unbroken run on each of THREADS, and two bare clock reads before
 * and after it. Prints the nanoseconds that each took on the first thread. */
#include <pthread.h>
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
#elif defined(WITH_BARE)
/* The least that survives a crash: each end stores its time, and then how many are stored. */
static inline void store_time(void)
{
    static THREAD_LOCAL volatile uint64_t times[2048];
    static THREAD_LOCAL volatile uint32_t count;
    uint32_t place = count;
    times[place % COUNT_OF(times)] = clock_counter();
    count = place + 1;
}

static inline void span(void)
{
    store_time();
    store_time();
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

enum {
    FLOOR_COUNT = 3000000,
    MOST_THREADS = 64
};

struct timing {
    long count;
    double span_ns;
    double cpu_ns; /* without the time in which the drain had the core */
    double floor_ns;
};

UNTRACED static double time_clock_reads(void)
{
    uint64_t start = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    for (long i = 0; i < FLOOR_COUNT; i++) {
        __asm__ volatile("" : : "r"(clock_counter()) : "memory");
        __asm__ volatile("" : : "r"(clock_counter()) : "memory");
    }
    return (double)(clock_ns(CLOCK_THREAD_CPUTIME_ID) - start) / FLOOR_COUNT;
}

UNTRACED static void *time_spans(void *context)
{
    struct timing *timing = context;
    long count = timing->count;
    double before = time_clock_reads();
    uint64_t start = clock_ns(CLOCK_MONOTONIC);
    uint64_t cpu_start = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    /* The loop's own branch takes as long as a disabled site. */
#pragma GCC unroll 8
    for (long i = 0; i < count; i++)
        span();
    timing->cpu_ns = (double)(clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_start) / (double)count;
    timing->span_ns = (double)(clock_ns(CLOCK_MONOTONIC) - start) / (double)count;
    timing->floor_ns = (before + time_clock_reads()) / 2;
    return NULL;
}

UNTRACED int main(int argc, char **argv)
{
    long count = argc == 3 ? strtol(argv[1], NULL, 10) : 0;
    long threads = argc == 3 ? strtol(argv[2], NULL, 10) : 0;
    if (count <= 0 || threads <= 0 || threads > MOST_THREADS) {
        fprintf(stderr, "usage: %s COUNT THREADS\n", argv[0]);
        return 2;
    }
    struct timing timings[MOST_THREADS] = {{count}};
    pthread_t others[MOST_THREADS];
    for (long i = 1; i < threads; i++) {
        timings[i].count = count;
        pthread_create(&others[i], NULL, time_spans, &timings[i]);
    }
    time_spans(timings);
    for (long i = 1; i < threads; i++)
        pthread_join(others[i], NULL);
    printf("{\"span_ns\": %f, \"cpu_ns\": %f, \"floor_ns\": %f}\n", timings->span_ns,
           timings->cpu_ns, timings->floor_ns);
    return 0;
}
