/* Times phase marks, whole iterations and bare clock reads, in turns. Prints the nanoseconds that
 * each took. */
#include <stdio.h>

#include <sonde/sonde.h>

#include "core/ring/clock.h"

enum {
    TURNS = 100,
    LOOPS = 4000
};

static void read_clock(sonde_phase_timer *timer, uint64_t iteration)
{
    for (int i = 0; i < 8; i++)
        __asm__ volatile("" : : "r"(clock_counter()) : "memory");
}

/* Starting costs as much as a mark, and counts as one. */
static void mark(sonde_phase_timer *timer, uint64_t iteration)
{
    sonde_phase_start(timer);
    sonde_phase_mark(timer, "lock");
    sonde_phase_mark(timer, "admit");
    sonde_phase_mark(timer, "schedule");
    sonde_phase_mark(timer, "copy");
    sonde_phase_mark(timer, "decode");
    sonde_phase_mark(timer, "sample");
    sonde_phase_mark(timer, "send");
}

static void iterate(sonde_phase_timer *timer, uint64_t iteration)
{
    mark(timer, iteration);
    sonde_phase_emit(timer, iteration, 4);
}

static inline double time_turn(void (*work)(sonde_phase_timer *, uint64_t),
                               sonde_phase_timer *timer)
{
    uint64_t start = clock_ns(CLOCK_MONOTONIC);
    for (uint64_t i = 0; i < LOOPS; i++) {
        work(timer, i);
        __asm__ volatile("" ::: "memory");
    }
    return (double)(clock_ns(CLOCK_MONOTONIC) - start) / LOOPS / TURNS;
}

int main(void)
{
    sonde_phase_timer *timer = sonde_phase_timer_from_env(NULL, "bench");
    double floor = 0;
    double marks = 0;
    double iteration = 0;
    for (int turn = 0; turn < TURNS; turn++) {
        floor += time_turn(read_clock, timer) / 8;
        marks += time_turn(mark, timer) / 8;
    }
    for (int turn = 0; turn < TURNS; turn++)
        iteration += time_turn(iterate, timer);
    printf("{\"floor_ns\": %f, \"mark_ns\": %f, \"iteration_ns\": %f}\n", floor, marks, iteration);
    sonde_phase_timer_free(timer);
    return 0;
}
