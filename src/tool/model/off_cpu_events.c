/* Works out from the kernel's counts why a thread was off the CPU, and tells its open spans. */
#include "tool/model/reading.h"

#include "tool/dialect/backends.h"

/* No disk takes longer for a fault, so a longer sleep had another reason. */
static const double MOST_FAULT_NS = 250e6;

/* The same for the wait after a preemption, which is a few of the scheduler's time slices. */
static const double MOST_PREEMPTION_NS = 25e6;

static uint64_t less(uint64_t whole, uint64_t part)
{
    return whole - MIN(part, whole);
}

static void see_running(struct stop *stop, uint64_t now)
{
    stop->running = now;
    stop->until = MIN(stop->until, now);
}

static void see_stopped(struct stop *stop, uint64_t now, uint64_t within)
{
    /* A recorder that was stopped amid a round ends it, with a sample, before it tells of that. */
    if (stop->until != UINT64_MAX)
        *stop = (struct stop){stop->running, MIN(stop->running, less(now, within)), UINT64_MAX};
    /* A group's stop ended just now, and the middle is in it too unless it was short. */
    stop->seen[1] = within ? less(now, within / 2) : stop->seen[0];
    stop->seen[0] = less(now, within / 16);
}

/* How long it can have been stopped between two times. */
static uint64_t stopped_between(const struct stop *stop, uint64_t from, uint64_t until)
{
    for (size_t i = 0; i < COUNT_OF(stop->seen); i++) {
        if (from < stop->seen[i] && stop->seen[i] <= until)
            return less(MIN(until, stop->until), MAX(from, stop->from));
    }
    return 0;
}

/* `ns` is the time to explain. */
static enum off_cpu_reason reason_for(const struct off_cpu_event *event, uint64_t ns)
{
    if (event->sleeps == 0)
        return OFF_CPU_QUEUED;
    if ((double)ns <= (double)event->major_faults * MOST_FAULT_NS)
        return OFF_CPU_DISK;
    if (event->preemptions > event->sleeps &&
        (double)ns <= (double)event->preemptions * MOST_PREEMPTION_NS)
        return OFF_CPU_QUEUED;
    uint64_t others_ns =
        less((uint64_t)MAX(event->process_cpu_ns, 0), (uint64_t)event->thread_cpu_ns);
    return others_ns < ns / 2 ? OFF_CPU_BLOCKED : OFF_CPU_ASLEEP;
}

/* Elsewhere a process may sleep because it waits for a device, which is the operation's time. */
static bool computes_on_cpu(const struct trace *trace, const struct track *track)
{
    for (size_t i = track->open.count; i-- > 0;) {
        const struct span *span = &track->open.items[i];
        struct text backend = span->kind == SPAN_NODE    ? trace->nodes.items[span->subject].backend
                              : span->kind == SPAN_SPLIT ? trace_name(trace, span->subject)
                                                         : text_of("");
        if (backend.size > 0 || span->stage == STAGE_BUILD)
            return !backend_is_device(backend);
    }
    return false;
}

/* The kernel's counts are of a longer time than the gap before the event. So the gap is taken to
 * hold all of their CPU time, and what is left out of it is the least that it can be. */
static struct off_cpu explain(const struct trace *trace, const struct track *track,
                              const struct off_cpu_event *event, uint64_t tick_length)
{
    uint64_t gap = MIN(ticks_to_ns(event->gap, tick_length), track->now);
    uint64_t waited = MIN(ticks_to_ns(event->recorder_wait, tick_length), track->now);
    bool is_counted = event->wall_ns >= 0 && event->thread_cpu_ns >= 0;
    uint64_t wall = is_counted ? MIN((uint64_t)event->wall_ns, track->now) : 0;
    uint64_t all = less(wall, (uint64_t)event->thread_cpu_ns);
    uint64_t in_gap = MIN(less(gap, (uint64_t)event->thread_cpu_ns), all);
    uint64_t stopped = stopped_between(&track->process->stop, track->now - gap, track->now);
    stopped = in_gap >= OFF_CPU_LONG_NS && event->sleeps > 0 ? MIN(stopped, in_gap) : 0;
    waited = MIN(waited, less(MAX(gap, waited), stopped));

    struct off_cpu off = {.since = track->now - MAX(wall, waited)};
    off.ns[OFF_CPU_STOPPED] = off.left_out[OFF_CPU_STOPPED] = stopped;
    off.ns[OFF_CPU_RECORDER] = off.left_out[OFF_CPU_RECORDER] = waited;
    all = less(all, stopped + waited);
    in_gap = less(in_gap, stopped + waited);
    enum off_cpu_reason reason = reason_for(event, all);
    off.ns[reason] = all;
    if (in_gap >= OFF_CPU_LONG_NS && reason != OFF_CPU_ASLEEP &&
        (reason != OFF_CPU_BLOCKED || computes_on_cpu(trace, track)))
        off.left_out[reason] = in_gap;
    return off;
}

/* Of the open steps only the innermost has it, since a step stands for no more than its own time.
 */
static void leave_out(struct track *track, uint64_t ns)
{
    bool is_in_step = false;
    for (size_t i = track->open.count; i-- > 0;) {
        struct span *span = &track->open.items[i];
        if (span->kind != SPAN_STEP || !is_in_step)
            span->off_cpu = MIN(span->off_cpu + ns, track->now - span->start);
        is_in_step |= span->kind == SPAN_STEP;
    }
}

void off_cpu_follow(const struct trace *trace, struct track *track, const struct event *event)
{
    if (event->kind == EVENT_SYSTEM) {
        see_running(&track->process->stop, track->now);
    } else if (event->kind == EVENT_STOPPED) {
        see_stopped(&track->process->stop, track->now,
                    ticks_to_ns(event->fields->stopped.within, event->tick_length));
    } else {
        track->off_cpu = explain(trace, track, &event->fields->off_cpu, event->tick_length);
        uint64_t left_out = off_cpu_sum(track->off_cpu.left_out);
        leave_out(track, left_out);
        /* Each worker has that time in its work or its wait, and nothing says in which. */
        track->split_is_whole &= left_out < OFF_CPU_LONG_NS;
    }
}
