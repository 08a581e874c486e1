/* Asks the kernel how much of the time a thread was on a CPU. */
#include "target/recorder/system/cpu_check.h"

#include <sys/resource.h>

#include "target/recorder/recorder.h"

enum {
    CHECK_EVERY_NS = 20000000, /* a check takes two system calls */
    LEAST_TOLD_NS = 2000000
};

/* Roughly, since only the reader knows the length of a tick. */
static uint64_t interval_in_ticks(void)
{
    if (recorder_session()->clock != CLOCK_SOURCE_COUNTER)
        return CHECK_EVERY_NS;
#ifdef __aarch64__
    uint64_t hertz;
    __asm__("mrs %0, cntfrq_el0" : "=r"(hertz));
#else
    uint64_t hertz = 2500000000;
#endif
    return hertz / (1000000000 / CHECK_EVERY_NS);
}

/* The process comes first, since that call brings the thread's own time up to date. */
static bool read_totals(struct cpu_totals *totals)
{
    OWN_WORK();
    struct rusage process;
    struct rusage thread;
    uint64_t wall_ns = clock_ns(CLOCK_MONOTONIC);
    if (getrusage(RUSAGE_SELF, &process) != 0 || getrusage(RUSAGE_THREAD, &thread) != 0)
        return false;
    *totals = (struct cpu_totals){wall_ns,
                                  rusage_cpu_ns(&thread),
                                  rusage_cpu_ns(&process),
                                  (uint64_t)thread.ru_nvcsw,
                                  (uint64_t)process.ru_majflt,
                                  (uint64_t)thread.ru_nivcsw};
    return true;
}

bool cpu_check_run(struct cpu_check *check, enum event_kind kind, uint64_t ticks, uint64_t gap,
                   struct off_cpu_event *event)
{
    bool is_first = cpu_check_begins_at(check, kind);
    bool runs_model = is_first || check->totals.wall_ns != 0;
    /* What happened since an event that is backdated belongs before a later one. */
    if (runs_model && recorder_now() > ticks + check->interval)
        return false;
    *event = (struct off_cpu_event){gap,     check->waited, UNKNOWN, UNKNOWN,
                                    UNKNOWN, UNKNOWN,       UNKNOWN, UNKNOWN};
    check->waited = 0;
    check->due = UINT64_MAX;
    struct cpu_totals before = check->totals;
    if (!runs_model || !read_totals(&check->totals))
        return event->recorder_wait > 0;

    const struct cpu_totals *now = &check->totals;
    if (is_first) {
        check->interval = interval_in_ticks();
        before = *now;
        event->gap = 0;
    }
    check->due = ticks + check->interval;
    event->wall_ns = (int64_t)(now->wall_ns - before.wall_ns);
    event->thread_cpu_ns = (int64_t)(now->thread_ns - before.thread_ns);
    event->process_cpu_ns = (int64_t)(now->process_ns - before.process_ns);
    event->sleeps = (int64_t)(now->sleeps - before.sleeps);
    event->major_faults = (int64_t)(now->major_faults - before.major_faults);
    event->preemptions = (int64_t)(now->preemptions - before.preemptions);
    return is_first || event->recorder_wait > 0 || event->major_faults > 0 ||
           event->wall_ns - event->thread_cpu_ns >= LEAST_TOLD_NS;
}
