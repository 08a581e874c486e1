/* Keeps each context's latest waits, and finds those that lie within a token. */
#include "tool/analysis/requests/token_waits.h"

/* There is one for each 20 ms with a wait, and for each split with so long at barriers. */
enum {
    MOST_KEPT = 2048,
    LEAST_BARRIER_NS = 1000000
};

struct timed_waits {
    uint64_t since;
    uint64_t until;
    struct waits waits;
};

typedef VECTOR(struct timed_waits) latest_waits;

struct token_waits {
    VECTOR(latest_waits) by_context;
};

const char *wait_name(unsigned kind)
{
    static const char *const names[WAIT_LIMIT] = {
        [OFF_CPU_STOPPED] = "the process being stopped",
        [OFF_CPU_RECORDER] = "waiting for Sonde",
        [OFF_CPU_QUEUED] = "waiting for a CPU",
        [OFF_CPU_DISK] = "waiting for the disk",
        [OFF_CPU_BLOCKED] = "time off the CPU (stopped, frozen or blocked)",
        [OFF_CPU_ASLEEP] = "waiting for another thread",
        [WAIT_AT_BARRIER] = "waiting for another worker",
    };
    return names[kind];
}

static struct waits *keep(struct token_waits *all, const struct track *track, uint64_t since)
{
    latest_waits *latest = vector_at(&all->by_context, track->last_pass.context);
    if (latest->count == MOST_KEPT) {
        latest->count /= 2;
        memcpy(latest->items, latest->items + latest->count, latest->count * sizeof *latest->items);
    }
    struct timed_waits *kept = vector_push(latest);
    *kept = (struct timed_waits){since, track->now};
    return &kept->waits;
}

static void on_kind(void *state, const struct track *track, const struct event *event)
{
    if (track->last_pass.context == 0)
        return;
    if (event->kind == EVENT_OFF_CPU) {
        struct waits *waits = keep(state, track, track->off_cpu.since);
        memcpy(waits->ns, track->off_cpu.ns, sizeof track->off_cpu.ns);
        waits->left_out = off_cpu_sum(track->off_cpu.left_out);
    } else if (event->fields->work.worker == 0 && track->split_is_whole) {
        double ns = work_wait_ns(event);
        if (ns >= LEAST_BARRIER_NS)
            keep(state, track, track->now)->ns[WAIT_AT_BARRIER] = (uint64_t)MIN(ns, 0x1p62);
    }
}

struct token_waits *token_waits_begin(struct trace *trace)
{
    static const enum event_kind kinds[] = {EVENT_OFF_CPU, EVENT_WORK, 0};
    struct token_waits *all = NEW(struct token_waits);
    trace_observe(trace, (struct observer){all, .on_kind = on_kind, .kinds = kinds});
    return all;
}

struct waits token_waits_of(struct token_waits *all, const struct token *token)
{
    const latest_waits *latest = vector_at(&all->by_context, token->place.context);
    uint64_t began = token->time - MIN((uint64_t)token->latency, token->time);
    struct waits sum = {0};
    for (size_t i = latest->count; i-- > 0 && latest->items[i].until > began;) {
        const struct timed_waits *kept = &latest->items[i];
        if (kept->until > token->time)
            continue;
        /* What is left out lies at the end. The rest may have come before the token. */
        uint64_t before = began - MIN(kept->since, began);
        for (unsigned kind = 0; kind < WAIT_LIMIT; kind++) {
            uint64_t ns = kept->waits.ns[kind];
            sum.ns[kind] += MAX(ns - MIN(before, ns), MIN(ns, kept->waits.left_out));
        }
        sum.left_out += kept->waits.left_out;
    }
    return sum;
}
