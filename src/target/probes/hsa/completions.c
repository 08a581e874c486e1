/* Times work by having the device complete a signal of the probe's own.
 *
 *     enqueue ──▶ pending ──▶ the device takes the probe's signal to 0
 *                    │
 *                    ├─▶ settled: recorded, and the program's signal decremented
 *                    │   (by the runtime's handler thread, or by a thread back from a wait)
 *                    └─▶ spare, once the handler has run too
 */
#include "target/probes/hsa/hsa.h"

enum {
    CLOCK_SAMPLE_PERIOD_NS = 100000000
};

struct completion {
    struct completion *next;
    uint64_t own;
    uint64_t programs; /* or 0 */
    uint64_t packet_index;
    bool is_settled;
    sonde_device_work work;
};

static struct completion *pending; /* the oldest first */
static struct completion **pending_end = &pending;
static struct completion *spare;
static bool profiles_copies;

static uint64_t host_time(uint64_t timestamp)
{
    static struct clock_offset offset;
    static uint64_t frequency;
    static uint64_t sampled_ns;
    if (!frequency && hsa.system_get_info(SYSTEM_TIMESTAMP_FREQUENCY, &frequency) != 0)
        return 0;
    bool is_due = sonde_device_now() - sampled_ns > CLOCK_SAMPLE_PERIOD_NS;
    for (int i = is_due ? offset_observations_due(&offset) : 0; i > 0; i--) {
        uint64_t before = sonde_device_now();
        uint64_t now = 0;
        if (hsa.system_get_info(SYSTEM_TIMESTAMP, &now) != 0)
            break;
        sampled_ns = sonde_device_now();
        offset_observe(&offset, before, (uint64_t)((unsigned __int128)now * 1000000000 / frequency),
                       sampled_ns);
    }
    return (uint64_t)((unsigned __int128)timestamp * 1000000000 / frequency) + (uint64_t)offset.ns;
}

static struct amd_signal *inside(uint64_t signal)
{
    return (struct amd_signal *)signal; /* NOLINT(performance-no-int-to-ptr) */
}

static void unlink_pending(struct completion **link)
{
    struct completion *completion = *link;
    *link = completion->next;
    pending_end = *link ? pending_end : link;
    completion->is_settled = true;
}

static void settle(struct completion **link)
{
    struct completion *completion = *link;
    unlink_pending(link);
    sonde_device_work *work = &completion->work;
    struct interval time = {0};
    status error = work->kind == SONDE_WORK_KERNEL
                       ? hsa.dispatch_time(work->agent, completion->own, &time)
                       : hsa.copy_time(completion->own, &time);
    if (!error && time.start > 0 && time.end >= time.start) {
        work->start_ns = host_time(time.start);
        work->end_ns = host_time(time.end);
    }
    sonde_device_executed(hsa_runtime, work);
    if (!completion->programs || !is_signal(completion->programs, NULL))
        return;
    /* For a program that times its own work, as HIP's events do. */
    inside(completion->programs)->start = inside(completion->own)->start;
    inside(completion->programs)->end = inside(completion->own)->end;
    if (work->kind == SONDE_WORK_COPY)
        keep_copy_time(completion->programs, time);
    hsa.signal_subtract(completion->programs, 1);
}

void completions_settle(void)
{
    LOCKED();
    for (struct completion **link = &pending; *link;) {
        if (hsa.signal_load((*link)->own) < 1)
            settle(link);
        else
            link = &(*link)->next;
    }
}

static bool on_complete(int64_t value, void *data)
{
    struct completion *completion = data;
    LOCKED();
    if (!completion->is_settled)
        completions_settle(); /* with those before it, so that the program sees them in order */
    *completion = (struct completion){spare, completion->own};
    spare = completion;
    return false;
}

static struct completion *take_spare(void)
{
    struct completion *completion = spare;
    if (completion) {
        spare = completion->next;
        hsa.signal_store[0](completion->own, 1);
        return completion;
    }
    completion = calloc(1, sizeof *completion);
    if (completion && hsa.signal_create(1, 0, NULL, &completion->own) == 0)
        return completion;
    free(completion);
    return NULL;
}

uint64_t completion_begin(const sonde_device_work *work, uint64_t packet_index, uint64_t signal)
{
    struct completion *completion = NULL;
    {
        LOCKED();
        if (work->kind == SONDE_WORK_COPY && !profiles_copies)
            profiles_copies = hsa.profile_copies(true) == 0;
        completion = take_spare();
        if (!completion)
            return 0;
        *completion = (struct completion){.own = completion->own,
                                          .programs = signal,
                                          .packet_index = packet_index,
                                          .work = *work};
        completion->work.correlation = gpu_correlations(1);
        *pending_end = completion;
        pending_end = &completion->next;
    }
    /* Not under the lock: the runtime may hold one of its own while it calls a handler. */
    if (hsa.watch_signal(completion->own, CONDITION_LESS, 1, on_complete, completion) != 0) {
        completion_cancel(completion->own);
        return 0;
    }
    sonde_device_enqueued(hsa_runtime, &completion->work);
    return completion->own;
}

uint64_t completions_first_index(uint64_t queue)
{
    LOCKED();
    const struct completion *item = pending;
    while (item && (item->work.kind != SONDE_WORK_KERNEL || item->work.queue != queue))
        item = item->next;
    return item ? item->packet_index : UINT64_MAX;
}

void completion_cancel(uint64_t own_signal)
{
    LOCKED();
    struct completion **link = &pending;
    while (*link && (*link)->own != own_signal)
        link = &(*link)->next;
    if (*link)
        unlink_pending(link);
    hsa.signal_store[0](own_signal, 0);
}

/* The signals go with the runtime. What is pending stays allocated, as a handler may still run. */
void completions_forget(void)
{
    LOCKED();
    for (struct completion *next = NULL; spare; spare = next) {
        next = spare->next;
        free(spare);
    }
    while (pending)
        unlink_pending(&pending);
    profiles_copies = false;
}
