/* Sweeps over the devices' work in order of its start, and over the ends of the host's turns. */
#include "tool/analysis/devices/busy.h"

#include "tool/analysis/activity.h"

enum {
    MOST_TOKENS = 1 << 20
};

const char *const idle_cause_names[IDLE_CAUSES] = {
    [HOST_PROGRAM] = "in the program's own code",
    [HOST_PASS] = "in the rest of the pass",
    [HOST_BUILD] = "building the graph",
    [HOST_LAUNCH] = "launching kernels",
    [HOST_COMPUTE] = "computing on the CPU",
    [HOST_COPY] = "copying",
    [HOST_WAIT] = "waiting for the device",
    [HOST_SAMPLE] = "sampling",
    [HOST_DRAFT] = "drafting",
    [IDLE_UNTOLD] = "elsewhere",
};

/* Of a device's work. Or the moment at which a turn of the host ends. */
struct stretch {
    struct dated start;
    uint64_t end;
    int64_t token;
    uint32_t owner; /* an agent, or the turn's thread */
    bool is_turn;
    uint8_t task;
    bool continues;
    bool is_covered;
};

struct busy_thread {
    struct host_thread host;

    /* These follow the sweep. */
    uint64_t idle_before;      /* the devices' idle time up to its last turn, */
    bool knows_start;          /* if that was swept in order */
    int64_t token;             /* of its last turn that had one, + 1 */
    struct idle_parts outside; /* since then */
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

/* What lies between two calls is a token's if its request was only waiting for the next one. */
static void sweep_turn(struct busy *busy, const struct stretch *turn)
{
    struct busy_thread *thread = &busy->threads.items[turn->owner];
    uint64_t now = turn->start.time;
    bool is_in_order = now >= busy->swept_until;
    uint64_t idle = now - busy->all.busy_ns + (busy->all.last - MIN(now, busy->all.last));
    uint64_t own_ns =
        is_in_order && thread->knows_start ? idle - MIN(thread->idle_before, idle) : 0;
    thread->idle_before = idle;
    thread->knows_start = is_in_order;
    busy->last_turn = MAX(busy->last_turn, now);
    if (turn->token < 0) {
        thread->outside.ns[turn->task] += own_ns;
        return;
    }
    struct busy_token *token = turn->is_covered ? token_at(busy, turn->token) : NULL;
    bool is_same = thread->token == turn->token + 1;
    for (size_t task = 0; token && (is_same || turn->continues) && task < HOST_TASKS; task++) {
        token->idle.ns[task] += thread->outside.ns[task];
        token->before_ns += is_same ? 0 : thread->outside.ns[task];
    }
    if (token)
        token->idle.ns[turn->task] += own_ns;
    thread->token = turn->token + 1;
    thread->outside = (struct idle_parts){0};
}

static void sweep_work(struct busy *busy, const struct stretch *stretch)
{
    busy->has_late_work |= stretch->start.time < busy->last_turn;
    if (busy->all.last)
        distribution_add(&busy->gaps,
                         stretch->start.time - MIN(busy->all.last, stretch->start.time));
    cover(vector_at(&busy->by_agent, stretch->owner), stretch);
    uint64_t added = cover(&busy->all, stretch);
    struct busy_token *token = token_at(busy, stretch->token);
    if (token) {
        token->time.busy_ns += added;
        widen(&token->time, stretch->start.time, stretch->end);
    }
}

static void sweep(void *state, const void *item)
{
    struct busy *busy = state;
    const struct stretch *stretch = item;
    (stretch->is_turn ? sweep_turn : sweep_work)(busy, stretch);
    busy->swept_until = MAX(busy->swept_until, stretch->start.time);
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

static void on_turn(void *state, const struct track *track, const struct host_turn *turn)
{
    struct busy *busy = state;
    reorder_add(&busy->stretches,
                &(struct stretch){{turn->end},
                                  .token = turn->place.token,
                                  .owner = (uint32_t)track->serial,
                                  .is_turn = true,
                                  .task = (uint8_t)turn->task,
                                  .continues = turn->continues,
                                  .is_covered = query_covers(busy->query, turn->place)});
}

static void on_stage(void *state, const struct track *track, const struct span *span)
{
    struct busy *busy = state;
    if (busy->roster->runtimes.count == 0)
        return;
    host_follow(&vector_at(&busy->threads, track->serial)->host, busy->roster->trace, track, span,
                on_turn, busy);
    if (!span->finished ||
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
    uint64_t unreported = busy->roster->trace->unreported_from;
    if (unreported)
        busy->by_token.count = MIN(busy->by_token.count, unreported - 1);
    vector_each (token, &busy->by_token)
        token->before_ns = busy->has_late_work ? 0 : token->before_ns;
}

/* Under a filter on layers, the rest of the token is not idle. */
bool busy_knows_idle(const struct busy *busy)
{
    return busy->untimed_kernels == 0 && busy->all.last > 0 && !busy->query->layers.is_set;
}

bool busy_knows_causes(const struct busy *busy)
{
    const struct trace *trace = busy->roster->trace;
    /* That has the host wait after each node, and hides the splits. */
    vector_each (notice, &trace->notices) {
        if (text_equal(notice->code, text_of("eval-callback")))
            return false;
    }
    return busy_knows_idle(busy) && busy->kernels.count > 0 && !busy->has_late_work &&
           trace->dropped == 0;
}

/* Two threads may be at work on one token, and then have both seen the same gap. */
struct idle_parts busy_token_idle(const struct busy_token *token)
{
    struct idle_parts parts = token->idle;
    uint64_t left = busy_token_ns(token) - token->time.busy_ns;
    for (size_t task = 0; task < HOST_TASKS; task++) {
        parts.ns[task] = MIN(parts.ns[task], left);
        left -= parts.ns[task];
    }
    parts.ns[IDLE_UNTOLD] = left;
    return parts;
}
