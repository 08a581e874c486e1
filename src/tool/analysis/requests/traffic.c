/* Adds passes and tokens up by period. Periods double in length, so that there are few. */
#include "tool/analysis/requests/traffic.h"

#include "tool/analysis/requests/table.h"

enum {
    PERIODS = 12,
    SHORTEST_PERIOD_NS = 1000000
};

struct period {
    uint64_t passes;
    uint64_t requests; /* the most in one pass */
    uint64_t prompt_tokens;
    uint64_t generated_tokens;
    uint64_t batch_tokens;
    uint64_t batch_room;    /* of the passes whose limit is known */
    uint64_t cached_tokens; /* the most */
    double cache_fill;
};

struct traffic {
    const struct query *query;
    const struct trace *trace;
    bool has_begun;
    uint64_t origin;
    uint64_t end;
    uint64_t length;
    VECTOR(struct period *) by_model; /* PERIODS for each that has computed */
};

static void merge(struct period *to, const struct period *from)
{
    to->passes += from->passes;
    to->requests = MAX(to->requests, from->requests);
    to->prompt_tokens += from->prompt_tokens;
    to->generated_tokens += from->generated_tokens;
    to->batch_tokens += from->batch_tokens;
    to->batch_room += from->batch_room;
    to->cached_tokens = MAX(to->cached_tokens, from->cached_tokens);
    to->cache_fill = MAX(to->cache_fill, from->cache_fill);
}

static bool is_idle(const struct period *period)
{
    return period->passes + period->requests + period->generated_tokens == 0;
}

static void double_periods(struct traffic *traffic)
{
    traffic->length *= 2;
    vector_each (periods, &traffic->by_model) {
        for (size_t i = 1; *periods && i < PERIODS; i++) {
            struct period moved = (*periods)[i];
            (*periods)[i] = (struct period){0};
            merge(&(*periods)[i / 2], &moved);
        }
    }
}

/* Threads come in turns, so the first period also takes what lies a little before it. */
static struct period *period_at(struct traffic *traffic, uint16_t model, uint64_t start,
                                uint64_t time)
{
    traffic->origin = traffic->has_begun ? traffic->origin : start;
    traffic->has_begun = true;
    traffic->end = MAX(traffic->end, time);
    uint64_t since = time - MIN(traffic->origin, time);
    if (!*vector_at(&traffic->by_model, model))
        traffic->by_model.items[model] = allocate(PERIODS, sizeof(struct period));
    struct period *periods = traffic->by_model.items[model];
    while (since / traffic->length >= PERIODS)
        double_periods(traffic);
    return &periods[since / traffic->length];
}

static void on_batch(void *state, const struct track *track, const struct span *span)
{
    struct traffic *traffic = state;
    const struct pass *pass = track_pass(track);
    if (pass->is_helper || !query_covers(traffic->query, pass->place))
        return;
    struct period own = {.passes = 1, .cached_tokens = pass->cached_tokens};
    vector_each (part, &pass->parts) {
        own.requests += part == pass->parts.items || part->request != part[-1].request;
        own.prompt_tokens += part->phase == PHASE_PREFILL ? part->count : 0;
        own.batch_tokens += pass->limits.batch_size > 0 ? part->count : 0;
    }
    own.batch_room = (uint64_t)MAX(pass->limits.batch_size, 0);
    if (pass->limits.size > 0)
        own.cache_fill = MIN((double)pass->cached_tokens / (double)pass->limits.size, 1);
    struct period *last = period_at(traffic, pass->place.model, span->start, track->now);
    merge(last, &own);
    /* Its tokens count where it ends, but its requests were at work all along. */
    struct period *first =
        period_at(traffic, pass->place.model, span->start, MIN(span->start, track->now));
    for (struct period *period = first; period < last; period++)
        period->requests = MAX(period->requests, own.requests);
}

static void on_token(void *state, const struct token *token)
{
    struct traffic *traffic = state;
    if (token->is_sampled && query_covers(traffic->query, token->place))
        period_at(traffic, token->place.model, token->time, token->time)->generated_tokens++;
}

enum {
    SUMS_OF_PERIOD = 9,
    FILL_UNIT = 1000000000
};

/* The order is that of the event's `numbers`, which docs/format.md lists. Only append. */
void traffic_write_sums(const struct traffic *traffic, const struct sums_sink *sink)
{
    for (size_t model = 0; model < traffic->by_model.count; model++) {
        const struct period *periods = traffic->by_model.items[model];
        for (uint64_t i = 0; periods && i < PERIODS; i++) {
            const struct period *own = &periods[i];
            uint64_t start = traffic->origin + i * traffic->length;
            uint64_t numbers[SUMS_OF_PERIOD] = {
                MIN(traffic->length, traffic->end - MIN(start, traffic->end)),
                own->passes,
                own->requests,
                own->prompt_tokens,
                own->generated_tokens,
                own->batch_tokens,
                own->batch_room,
                own->cached_tokens,
                (uint64_t)(own->cache_fill * FILL_UNIT)};
            if (!is_idle(own))
                sink->write(sink->state, "period", (uint16_t)model, start,
                            (struct list){(const int64_t *)numbers, COUNT_OF(numbers)});
        }
    }
}

/* All of it goes to the period in which its middle lies. */
static void on_sums(void *state, const struct track *track, const struct event *event)
{
    struct traffic *traffic = state;
    const struct sums_event *sums = &event->fields->sums;
    const uint64_t *numbers = (const uint64_t *)sums->numbers.items;
    if (!text_equal(sums->of, text_of("period")) || sums->numbers.count < SUMS_OF_PERIOD ||
        !query_covers(traffic->query, event->place))
        return;
    uint64_t start = traffic->trace->history.time_base + sums->time_ns;
    merge(period_at(traffic, event->place.model, start, start + numbers[0] / 2),
          &(struct period){numbers[1], numbers[2], numbers[3], numbers[4], numbers[5], numbers[6],
                           numbers[7], MIN((double)numbers[8] / FILL_UNIT, 1)});
    traffic->end = MAX(traffic->end, start + numbers[0]);
}

struct traffic *traffic_begin(const struct analysis *analysis)
{
    static const enum event_kind kinds[] = {EVENT_SUMS, 0};
    struct traffic *traffic = NEW(struct traffic);
    *traffic = (struct traffic){analysis->query, analysis->trace, .length = SHORTEST_PERIOD_NS};
    trace_observe(analysis->trace,
                  (struct observer){traffic, .on_batch = on_batch, .on_token = on_token,
                                    .on_kind = on_sums, .kinds = kinds});
    return traffic;
}

static struct value batch_fill(const struct period *period)
{
    return ratio_value((double)period->batch_tokens, (double)period->batch_room);
}

static struct value cache_fill(const struct period *period)
{
    return value_if(period->cache_fill > 0, real_value(period->cache_fill));
}

/* From a model's first work to its last. The run ends within a period, with a token, and that rest
 * may be too short to have a rate. So it joins the period before. */
static void add_rows(struct table *table, const struct traffic *traffic,
                     const struct period *periods, const char *label)
{
    uint64_t whole_ns = traffic->end - MIN(traffic->origin, traffic->end);
    size_t count = MIN(MAX(whole_ns / traffic->length, 1), PERIODS);
    struct period rows[PERIODS] = {0};
    size_t first = PERIODS;
    size_t last = 0;
    for (size_t i = 0; i < PERIODS; i++) {
        if (is_idle(&periods[i]))
            continue;
        last = MIN(i, count - 1);
        first = MIN(first, last);
        merge(&rows[last], &periods[i]);
    }
    for (size_t i = first; i <= last; i++) {
        const struct period *row = &rows[i];
        uint64_t since = i * traffic->length;
        uint64_t ns = i + 1 < count ? traffic->length : whole_ns - since;
        table_add(table, string_value(label), uint_value(traffic->origin + since), uint_value(ns),
                  uint_value(row->requests), uint_value(row->prompt_tokens),
                  ratio_value((double)row->generated_tokens * 1e9, (double)ns), batch_fill(row),
                  value_if(row->passes, uint_value(row->cached_tokens)), cache_fill(row));
    }
}

struct table *traffic_table(const struct analysis *analysis, const struct traffic *traffic)
{
    static const struct table_column columns[] = {
        {"model", "model"},
        {"start_ns", "from", UNIT_NS},
        {"duration_ns"},
        {"requests", "at once", UNIT_COUNT},
        {"prompt_tokens", "prompt tokens", UNIT_COUNT},
        {"generated_tokens_per_s", "generated/s"},
        {"batch_fill", "batch fill", UNIT_SHARE},
        {"cached_tokens", "in cache", UNIT_COUNT, true},
        {"cache_fill", "KV cache fill", UNIT_GAUGE},
        {0},
    };
    bool has_several = trace_leaders(analysis->trace) > 1;
    struct table *table = result_table(analysis->result, "traffic", "over time",
                                       columns_of_models(analysis->trace, columns));
    struct period all = {0};
    for (size_t model = 0; model < traffic->by_model.count; model++) {
        const struct period *periods = traffic->by_model.items[model];
        if (!periods)
            continue;
        add_rows(table, traffic, periods, trace_model(analysis->trace, (uint16_t)model)->label);
        for (size_t i = 0; i < PERIODS; i++)
            merge(&all, &periods[i]);
    }
    result_fact(analysis->result, "batch_fill", value_if(!has_several, batch_fill(&all)));
    result_fact(analysis->result, "peak_cache_fill", cache_fill(&all));
    return table;
}
