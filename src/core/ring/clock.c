/* Chooses the clock and measures its rate. */
#include "core/ring/clock.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

/* An anchor is good to some 30 ns, so after a second the rate is good to 3 parts in 10^8. Keeping
 * it from then on means that all later blocks convert alike. */
static const uint64_t SETTLE_NS = 1000000000;
enum {
    ANCHOR_TRIES = 5
};

static bool kernel_uses_counter(void)
{
    char name[32] = "";
    int file = open("/sys/devices/system/clocksource/clocksource0/current_clocksource",
                    O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    bool was_read = read(file, name, sizeof name - 1) > 0;
    close(file);
    return was_read && (strcmp(name, "tsc\n") == 0 || strcmp(name, "arch_sys_counter\n") == 0);
}

/* Reads both clocks at one moment: the try that was interrupted least. The reference is the raw
 * clock, because NTP does not bend its rate. */
static void anchor(uint64_t *ticks, uint64_t *ns)
{
    uint64_t narrowest = 0;
    for (int i = 0; i < ANCHOR_TRIES; i++) {
        uint64_t before = clock_counter();
        uint64_t now = clock_ns(CLOCK_MONOTONIC_RAW);
        uint64_t width = clock_counter() - before;
        if (i == 0 || width < narrowest) {
            narrowest = width;
            *ticks = before + width / 2;
            *ns = now;
        }
    }
}

struct clock clock_start(void)
{
    const char *wanted = getenv("SONDE_CLOCK");
    if ((wanted && strcmp(wanted, "monotonic") == 0) || !kernel_uses_counter())
        return (struct clock){.origin = clock_ns(CLOCK_MONOTONIC), .settled = 1ULL << 32};
    struct clock clock = {.source = CLOCK_SOURCE_COUNTER};
    anchor(&clock.origin, &clock.origin_ns);
    return clock;
}

const char *clock_name(enum clock_source source)
{
#ifdef __x86_64__
    return source == CLOCK_SOURCE_COUNTER ? "tsc" : "monotonic";
#else
    return source == CLOCK_SOURCE_COUNTER ? "cntvct" : "monotonic";
#endif
}

uint64_t clock_elapsed(const struct clock *clock)
{
    uint64_t now = clock->stopped_at ? clock->stopped_at : clock_ticks(clock->source);
    return now > clock->origin ? now - clock->origin : 0;
}

uint64_t clock_tick_length(struct clock *clock)
{
    if (clock->settled)
        return clock->settled;
    uint64_t ticks = 0;
    uint64_t ns = 0;
    anchor(&ticks, &ns);
    ns -= clock->origin_ns;
    uint64_t length = (uint64_t)(((unsigned __int128)ns << 32) / MAX(ticks - clock->origin, 1));
    if (ns >= SETTLE_NS)
        clock->settled = length;
    return length;
}
