/* The calls of sonde/device.h that put work on the timeline.
 *
 * A process does not know how long a tick is. So an event holds how many nanoseconds before it the
 * work began, and nothing drifts however long the recording runs. */
#include "target/recorder/device/runtime.h"
#include "target/recorder/sized.h"

THREAD_LOCAL struct node_cursor recorder_cursor;

/* The same instant on both clocks. */
struct moment {
    uint64_t ticks;
    uint64_t ns;
};

uint64_t sonde_device_now(void)
{
    return clock_ns(CLOCK_MONOTONIC_RAW);
}

static struct moment present(void)
{
    enum {
        TRIES = 3,
        UNINTERRUPTED_TICKS = 2000
    };
    struct moment now = {0};
    for (int i = 0; i < TRIES; i++) {
        now = (struct moment){recorder_now(), 0};
        now.ns = sonde_device_now();
        if (recorder_now() - now.ticks < UNINTERRUPTED_TICKS)
            break;
    }
    return now;
}

static int64_t age_of(uint64_t ns, struct moment now)
{
    return (int64_t)MIN(now.ns - MIN(ns, now.ns), (uint64_t)INT64_MAX);
}

static struct list axes_of(const uint64_t sizes[3], int64_t room[3])
{
    for (int i = 0; i < 3; i++)
        room[i] = (int64_t)MAX(sizes[i], 1);
    return (struct list){room, sizes[0] ? 3 : 0};
}

static uint32_t name_of(const sonde_device_work *work)
{
    return recorder_label(text_of(work->name ? work->name : "(unnamed)"));
}

void recorder_enqueued(sonde_runtime *runtime, const sonde_device_work *work,
                       struct launch_facts facts)
{
    if (!runtime || !SONDE_RECORDING())
        return;
    uint32_t name = name_of(work);
    struct moment now = present();
    struct enqueue_event event = {
        .runtime = runtime->about.runtime,
        .correlation = work->correlation,
        .age_ns = work->enqueued_ns ? age_of(work->enqueued_ns, now) : 0,
        .executions = work->flags & SONDE_WORK_ANY_COUNT ? UNKNOWN : 1,
        .order = facts.order,
        .graph_launch = facts.graph_launch,
        .capture_ns = facts.capture_ns,
    };
    recorder_emit_at(now.ticks, EVENT_ENQUEUE, name, &event);
}

static bool take(sonde_device_work *work, const sonde_device_work *given)
{
    return TAKE_SIZED(sonde_device_work, work, given);
}

void sonde_device_enqueued(sonde_runtime *runtime, const sonde_device_work *given)
{
    sonde_device_work work;
    if (take(&work, given) && work.correlation)
        recorder_enqueued(runtime, &work, (struct launch_facts){UNKNOWN});
}

void recorder_executed(sonde_runtime *runtime, const sonde_device_work *given, uint64_t graph_node)
{
    if (!runtime || !SONDE_RECORDING())
        return;
    sonde_device_work work;
    if (!take(&work, given))
        return;
    uint32_t name = name_of(&work);
    struct moment now = present();
    bool is_timed = work.start_ns > 0 && work.end_ns >= work.start_ns;
    int64_t age = is_timed ? age_of(work.start_ns, now) : UNKNOWN;
    int64_t duration = is_timed ? (int64_t)(work.end_ns - work.start_ns) : UNKNOWN;
#define COMMON_FIELDS \
    runtime->about.runtime, work.correlation, work.agent, work.queue, age, duration
    int64_t grid[3];
    int64_t workgroup[3];
    if (work.kind == SONDE_WORK_KERNEL)
        recorder_emit_at(now.ticks, EVENT_KERNEL_EXECUTION, name,
                         &(struct kernel_execution_event){COMMON_FIELDS, axes_of(work.grid, grid),
                                                          axes_of(work.workgroup, workgroup),
                                                          graph_node});
    else if (work.kind == SONDE_WORK_COPY)
        recorder_emit_at(now.ticks, EVENT_COPY, name,
                         &(struct copy_event){COMMON_FIELDS,
                                              work.bytes ? (int64_t)work.bytes : UNKNOWN,
                                              graph_node});
    else if (work.kind == SONDE_WORK_SYNCHRONISATION)
        recorder_emit_at(now.ticks, EVENT_SYNCHRONISATION, name,
                         &(struct synchronisation_event){COMMON_FIELDS});
#undef COMMON_FIELDS
}

void sonde_device_executed(sonde_runtime *runtime, const sonde_device_work *given)
{
    recorder_executed(runtime, given, 0);
}
