/* Sweeps over the devices' work in order of its start. */
#include "tool/analysis/devices/busy.h"

#include "tool/analysis/activity.h"

enum {
    MOST_TOKENS = 1 << 20
};

struct stretch {
    struct dated start;
    uint64_t end;
    int64_t token;
    uint32_t agent;
};

bool query_covers_execution(const struct query *query, const struct trace *trace,
                            const struct execution *execution)
{
    return query_covers_whole(query, execution->launch.place) &&
           range_holds(query->layers, trace->nodes.items[execution->launch.node].layer);
}

static struct busy_token *token_at(struct busy *busy, int64_t step)
{
    return step >= 0 && step < MOST_TOKENS ? vector_at(&busy->by_token, (size_t)step) : NULL;
}

static void widen(struct coverage *coverage, uint64_t start, uint64_t end)
{
    coverage->first = coverage->last ? MIN(coverage->first, start) : start;
    coverage->last = MAX(coverage->last, MAX(start, end));
}

/* Returns how much of the stretch was not covered before. */
static uint64_t cover(struct coverage *coverage, const struct stretch *stretch)
{
    uint64_t from = MAX(stretch->start.time, coverage->last);
    uint64_t added = stretch->end - MIN(from, stretch->end);
    coverage->busy_ns += added;
    widen(coverage, stretch->start.time, stretch->end);
    return added;
}

static void sweep(void *state, const void *item)
{
    struct busy *busy = state;
    const struct stretch *stretch = item;
    if (busy->all.last)
        distribution_add(&busy->gaps,
                         stretch->start.time - MIN(busy->all.last, stretch->start.time));
    cover(vector_at(&busy->by_agent, stretch->agent), stretch);
    uint64_t added = cover(&busy->all, stretch);
    struct busy_token *token = token_at(busy, stretch->token);
    if (token) {
        token->time.busy_ns += added;
        widen(&token->time, stretch->start.time, stretch->end);
    }
}

static void add_kernel(struct busy *busy, struct busy_token *token,
                       const struct execution *execution)
{
    token->kernels++;
    if (execution->duration < 0) {
        busy->untimed_kernels++;
        return;
    }
    token->kernel_ns += (uint64_t)execution->duration;
    distribution_add(&busy->kernels, (uint64_t)execution->duration);
    int64_t delay = launch_delay(execution);
    if (delay >= 0) {
        distribution_add(&busy->delays, (uint64_t)delay);
        token->delay_ns += (uint64_t)delay;
        token->delays++;
    }
}

static void on_execution(void *state, const struct execution *execution)
{
    struct busy *busy = state;
    if (!query_covers_execution(busy->query, busy->roster->trace, execution))
        return;
    struct busy_token none = {0};
    struct busy_token *token = token_at(busy, execution->launch.place.token);
    token = token ? token : &none;
    token->phase = execution->launch.place.phase;
    uint64_t duration = (uint64_t)MAX(execution->duration, 0);
    if (execution->kind == EVENT_KERNEL_EXECUTION)
        add_kernel(busy, token, execution);
    else
        *(execution->kind == EVENT_COPY ? &token->copy_ns : &token->wait_ns) += duration;
    if (execution->kind == EVENT_SYNCHRONISATION || execution->start < 0)
        return;
    uint64_t start = (uint64_t)execution->start;
    reorder_add(&busy->stretches, &(struct stretch){{start},
                                                    start + duration,
                                                    execution->launch.place.token,
                                                    roster_agent_of(busy->roster, execution)});
}

static void on_stage(void *state, const struct track *track, const struct span *span)
{
    struct busy *busy = state;
    if (busy->roster->runtimes.count == 0 || !span->finished ||
        (span->kind != SPAN_BATCH && span->stage != STAGE_WAIT && span->stage != STAGE_SAMPLE) ||
        !query_covers(busy->query, span->place))
        return;
    struct busy_token *token = token_at(busy, span->place.token);
    if (token) {
        token->phase = span->place.phase;
        widen(&token->time, span->start, span->start + span->duration);
    }
}

struct busy *busy_begin(struct roster *roster, const struct query *query)
{
    struct busy *busy = NEW(struct busy);
    *busy = (struct busy){roster, query, {sizeof(struct stretch), sweep, busy}};
    trace_observe(roster->trace,
                  (struct observer){busy, .on_stage = on_stage, .on_execution = on_execution});
    return busy;
}

void busy_finish(struct busy *busy)
{
    reorder_finish(&busy->stretches);
}
