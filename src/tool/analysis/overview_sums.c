/* The overview's totals of passes and tokens as `sums` events, which outlast a part's events under
 * --keep. What it counts of requests follows from their accounts. */
#include "tool/analysis/overview.h"

#define AT(member) offsetof(struct overview, member)
#define OF_PHASE(phase)                                                                 \
    AT(reduced[phase].batches), AT(reduced[phase].tokens), AT(reduced[phase].batch_ns), \
        AT(reduced[phase].stage_ns[STAGE_SAMPLE]), AT(reduced[phase].stage_ns[STAGE_BUILD])

/* The order is that of the event's `numbers`, which docs/format.md lists. Only append. */
static const size_t of_passes[] = {
    OF_PHASE(PHASE_PREFILL), OF_PHASE(PHASE_DECODE), AT(builds),
    AT(prompt_tokens),       AT(generated_tokens),   AT(checked_tokens),
    AT(kept_tokens),         AT(draft_ns),           AT(encoder_ns)};

static uint64_t *count_at(struct overview *overview, size_t offset)
{
    return (uint64_t *)((char *)overview + offset);
}

/* The largest value, and then pairs of a value and how often it occurs. */
static void write_distribution(const struct sums_sink *sink, const char *of, uint16_t model,
                               const struct distribution *distribution)
{
    int64_t numbers[EVENT_MAX_LIST] = {(int64_t)distribution->max};
    size_t count = 1;
    value_counts all = distribution_counts(distribution);
    vector_each (pair, &all) {
        numbers[count++] = (int64_t)pair->value;
        numbers[count++] = (int64_t)pair->count;
        if (count + 2 > COUNT_OF(numbers) || pair + 1 == all.items + all.count) {
            sink->write(sink->state, of, model, 0, (struct list){numbers, count});
            count = 1;
        }
    }
}

void overview_write_sums(const struct overview *whole, const struct sums_sink *sink)
{
    int64_t start[] = {(int64_t)whole->load_ns, (int64_t)whole->trace->dry_run_ns,
                       (int64_t)whole->warmup_ns};
    sink->write(sink->state, "start", 0, 0, (struct list){start, COUNT_OF(start)});
    for (size_t model = 0; model < whole->by_model.count; model++) {
        if (!whole->by_model.items[model])
            continue;
        struct overview own = *whole->by_model.items[model];
        memcpy(own.reduced, own.phases, sizeof own.reduced);
        int64_t numbers[COUNT_OF(of_passes)];
        bool has_any = false;
        for (size_t i = 0; i < COUNT_OF(of_passes); i++) {
            numbers[i] = (int64_t)*count_at(&own, of_passes[i]);
            has_any |= numbers[i] != 0;
        }
        if (has_any)
            sink->write(sink->state, "passes", (uint16_t)model, 0,
                        (struct list){numbers, COUNT_OF(numbers)});
        write_distribution(sink, "first tokens", (uint16_t)model, &own.first_token);
        write_distribution(sink, "later tokens", (uint16_t)model, &own.latency);
    }
}

static void add_pairs(struct distribution *distribution, struct list numbers)
{
    for (size_t i = 1; i + 1 < numbers.count; i += 2)
        distribution_add_many(distribution, (struct value_count){(uint64_t)numbers.items[i],
                                                                 (uint64_t)numbers.items[i + 1]});
    if (distribution->count > 0 && numbers.count > 0)
        distribution->max = MAX(distribution->max, (uint64_t)numbers.items[0]);
}

static void add_sums(struct overview *overview, const struct sums_event *sums)
{
    if (text_equal(sums->of, text_of("first tokens")))
        add_pairs(&overview->first_token, sums->numbers);
    if (text_equal(sums->of, text_of("later tokens")))
        add_pairs(&overview->latency, sums->numbers);
    if (!text_equal(sums->of, text_of("passes")))
        return;
    for (size_t i = 0; i < MIN(sums->numbers.count, COUNT_OF(of_passes)); i++)
        *count_at(overview, of_passes[i]) += (uint64_t)sums->numbers.items[i];
}

void overview_on_sums(void *state, const struct track *track, const struct event *event)
{
    struct overview *whole = state;
    const struct sums_event *sums = &event->fields->sums;
    if (text_equal(sums->of, text_of("start")) && sums->numbers.count >= 3 &&
        !event->place.is_left_out) {
        whole->reduced_load_ns += (uint64_t)sums->numbers.items[0];
        whole->reduced_dry_run_ns += (uint64_t)sums->numbers.items[1];
        whole->warmup_ns += (uint64_t)sums->numbers.items[2];
    } else if (query_covers(whole->query, event->place)) {
        struct overview before = *whole; /* this is each model's own */
        add_sums(whole, sums);
        whole->encoder_ns = before.encoder_ns;
        add_sums(overview_of_model(whole, event->place.model), sums);
    }
}

struct phase_totals overview_in_all(const struct overview *overview, enum phase phase)
{
    struct phase_totals all = overview->phases[phase];
    const struct phase_totals *reduced = &overview->reduced[phase];
    all.batches += reduced->batches;
    all.tokens += reduced->tokens;
    all.batch_ns += reduced->batch_ns;
    all.untimed_batches += reduced->batches;
    all.untimed_tokens += reduced->tokens;
    all.untimed_ns += reduced->batch_ns;
    for (enum stage stage = 0; stage < STAGE_LIMIT; stage++)
        all.stage_ns[stage] += reduced->stage_ns[stage];
    return all;
}
