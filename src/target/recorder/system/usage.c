/* Page faults, context switches and disk reads, for each batch and load. */
#include <sys/resource.h>

#include "target/recorder/recorder.h"
#include "target/recorder/thread.h"

/* A batch that follows another this closely counts from that one's end, which saves a system call
 * a token. */
enum {
    CLOSE_BEHIND_NS = 1000000,
    BLOCK_SIZE = 512
};

static THREAD_LOCAL struct {
    struct usage_event totals;
    uint64_t ended_ns;
    uint32_t epoch;
    bool had_faults;
} last;

static struct usage_event totals_now(void)
{
    struct rusage usage = {0};
    getrusage(RUSAGE_SELF, &usage);
    return (struct usage_event){
        .minor_faults = (uint64_t)usage.ru_minflt,
        .major_faults = (uint64_t)usage.ru_majflt,
        .switches = (uint64_t)(usage.ru_nvcsw + usage.ru_nivcsw),
        .preemptions = (uint64_t)usage.ru_nivcsw,
        .cpu_ns = rusage_cpu_ns(&usage),
        .disk_read = (uint64_t)usage.ru_inblock * BLOCK_SIZE,
    };
}

void recorder_usage_begin(void)
{
    if (clock_ns(CLOCK_MONOTONIC) - last.ended_ns > CLOSE_BEHIND_NS ||
        last.epoch != recorder_epoch())
        last.totals = totals_now();
}

/* The totals begin anew in a forked child. */
static uint64_t rise(uint64_t before, uint64_t after)
{
    return after >= before ? after - before : after;
}

void recorder_usage_end_at(uint64_t ticks)
{
    struct usage_event before = last.totals;
    struct usage_event after = last.totals = totals_now();
    last.had_faults = after.major_faults > before.major_faults;
    if (last.had_faults)
        thread_check_cpu_soon();
    struct usage_event event = {rise(before.minor_faults, after.minor_faults),
                                rise(before.major_faults, after.major_faults),
                                rise(before.switches, after.switches),
                                rise(before.preemptions, after.preemptions),
                                rise(before.cpu_ns, after.cpu_ns),
                                rise(before.disk_read, after.disk_read)};
    recorder_emit_at(ticks, EVENT_USAGE, 0, &event);
    last.ended_ns = clock_ns(CLOCK_MONOTONIC);
    last.epoch = recorder_epoch();
}

void recorder_usage_end(void)
{
    recorder_usage_end_at(0);
}

bool recorder_usage_had_faults(void)
{
    return last.had_faults;
}
