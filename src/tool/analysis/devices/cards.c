/* The facts, the table and the finding about cards. docs/gpu.md states the same thresholds. */
#include "tool/analysis/devices/cards.h"

#include <math.h>

#include "tool/base/units.h"

enum {
    MOST_CARDS_LISTED = 32,
    LEAST_BUSY_PERCENT = 50, /* an idle card lowers its clock, and may name any reason */
    LEAST_SLOWED_READINGS = 10
};

/* A card that merely gives up its boost stays above this share of its highest clock. */
static const double SLOW_CLOCK_SHARE = 0.8;
static const double LEAST_SLOWED_SHARE = 0.25;

static void mean_add(struct mean *mean, int64_t value)
{
    mean->sum += (double)MAX(value, 0);
    mean->count += value >= 0;
}

static struct value mean_value(struct mean mean)
{
    return ratio_value(mean.sum, (double)mean.count);
}

static struct value whole_mean_value(struct mean mean)
{
    return mean.count ? uint_value((uint64_t)(mean.sum / (double)mean.count + 0.5)) : NO_VALUE;
}

static void keep_largest(struct card_event *most, const struct card_event *read)
{
    most->is_used |= read->is_used;
    most->memory_total = MAX(most->memory_total, read->memory_total);
    most->memory_used = MAX(most->memory_used, read->memory_used);
    most->bandwidth = MAX(most->bandwidth, read->bandwidth);
    most->max_clock_mhz = MAX(most->max_clock_mhz, read->max_clock_mhz);
    most->power_limit_mw = MAX(most->power_limit_mw, read->power_limit_mw);
    most->default_power_limit_mw = MAX(most->default_power_limit_mw, read->default_power_limit_mw);
    most->celsius = MAX(most->celsius, read->celsius);
}

/* Many cards are built to run at their usual power limit, so only a lowered one is a fault. */
static int64_t faults_of(const struct card_event *read)
{
    bool is_lowered =
        read->power_limit_mw >= 0 && read->power_limit_mw < read->default_power_limit_mw;
    bool is_slow = read->clock_mhz > 0 &&
                   (double)read->clock_mhz < SLOW_CLOCK_SHARE * (double)read->max_clock_mhz;
    int64_t faults =
        THROTTLED_BY_HEAT | THROTTLED_BY_HARDWARE | (is_lowered ? THROTTLED_BY_POWER_LIMIT : 0);
    return is_slow ? MAX(read->throttling, 0) & faults : 0;
}

static void add_busy_reading(struct card *card, const struct card_event *read)
{
    mean_add(&card->clock_mhz, read->clock_mhz);
    mean_add(&card->memory_clock_mhz, read->memory_clock_mhz);
    mean_add(&card->throttled, MIN(read->throttling, 1));
    if (faults_of(read))
        mean_add(&card->slowed_mhz, read->clock_mhz);
    card->slowed_by |= faults_of(read);
}

static void on_card(void *state, const struct track *track, const struct event *event)
{
    struct cards *cards = state;
    const struct card_event *read = &event->fields->card;
    if (cards->all.count == MOST_CARDS_LISTED && !map_holds(&cards->addresses, read->address))
        return;
    uint32_t number = map_number(&cards->addresses, read->address);
    if (number == cards->all.count) {
        struct card *added = vector_push(&cards->all);
        *added = (struct card){.most = *read};
        keep_texts(EVENT_CARD, &added->most);
    }
    struct card *card = &cards->all.items[number];
    keep_largest(&card->most, read);
    /* Intel's drivers do not say how busy a card is, but give an idle one's clock as 0. */
    if (read->busy >= 0 ? read->busy >= LEAST_BUSY_PERCENT : read->clock_mhz > 0)
        add_busy_reading(card, read);
    power_readings_add(cards->decoding, &card->readings,
                       (struct power_reading){track->now - MIN(read->age_ns, track->now),
                                              read->energy_mj, read->power_mw});
}

struct cards *cards_begin(struct trace *trace)
{
    static const enum event_kind kinds[] = {EVENT_CARD, 0};
    struct cards *cards = NEW(struct cards);
    cards->decoding = decoding_begin(trace);
    trace_observe(trace, (struct observer){cards, .on_kind = on_card, .kinds = kinds});
    return cards;
}

static void report_throttling(const struct card *card, struct result *result)
{
    static const struct {
        enum throttling bit;
        const char *reason;
        const char *hint;
    } causes[] = {
        {THROTTLED_BY_HEAT, "heat", "Cool it better: check its fans, and the air around it."},
        {THROTTLED_BY_HARDWARE, "its own protection",
         "Check its power supply and cables, and then its cooling."},
        {THROTTLED_BY_POWER_LIMIT, "a power limit below its usual one",
         "If that is not meant, raise the limit, as `nvidia-smi --power-limit` does."},
    };
    double share = (double)card->slowed_mhz.count / (double)MAX(card->throttled.count, 1);
    if (card->slowed_mhz.count < LEAST_SLOWED_READINGS || share < LEAST_SLOWED_SHARE)
        return;
    size_t cause = 0;
    while (cause + 1 < COUNT_OF(causes) && !(card->slowed_by & causes[cause].bit))
        cause++;
    struct value mhz = mean_value(card->slowed_mhz);
    struct finding *finding = result_finding(
        result, SEVERITY_WARNING, "gpu-throttled",
        format("%s (%s) was slowed by %s for %s of its busy time. It then ran at %.0f of its %.0f "
               "MHz.",
               card->most.name.bytes, card->most.address.bytes, causes[cause].reason,
               show_share(share), value_number(mhz), (double)card->most.max_clock_mhz),
        causes[cause].hint);
    finding_fact(finding, "card", text_value(card->most.address));
    finding_fact(finding, "busy_share", real_value(share));
    finding_fact(finding, "clock_mhz", mhz);
}

void cards_finish(const struct analysis *analysis, struct cards *cards, bool ran_on_hardware)
{
    struct decode_energy sum = {0};
    const char *name = NULL;
    size_t used = 0;
    vector_each (card, &cards->all) {
        card->most.is_used |= cards->all.count == 1 && ran_on_hardware;
        /* A card's energy cannot be shared out among requests or layers. */
        card->energy = query_filters(analysis->query)
                           ? (struct decode_energy){NAN, NAN}
                           : decode_energy(cards->decoding, &card->readings);
        if (!card->most.is_used)
            continue;
        name = used++ ? show_plural(used, "card") : card->most.name.bytes;
        sum.watts += card->energy.watts;
        sum.joules_per_token += card->energy.joules_per_token;
        report_throttling(card, analysis->result);
    }
    bool is_known = used > 0 && isfinite(sum.joules_per_token);
    result_fact(analysis->result, "decode_watts", value_if(is_known, real_value(sum.watts)));
    result_fact(analysis->result, "joules_per_token",
                value_if(is_known, real_value(sum.joules_per_token)));
    if (is_known)
        result_headline(analysis->result, name, format("%s W in decode", show_real(sum.watts)),
                        format("%s J per token, with all else that ran there",
                               show_real(sum.joules_per_token)));
}

static struct value watts_value(int64_t milliwatts)
{
    return value_if(milliwatts >= 0, real_value((double)milliwatts / 1000));
}

void cards_table(const struct analysis *analysis, const struct cards *cards)
{
    static const struct table_column columns[] = {
        {"name", "card"},
        {"address", "address", UNIT_LABEL, true},
        {"used"},
        {"memory_used_bytes", "most in use", UNIT_BYTES},
        {"memory_bytes", "memory", UNIT_BYTES},
        {"bytes_per_s", "bandwidth", UNIT_BYTE_RATE, true},
        {"clock_mhz", "MHz", UNIT_COUNT},
        {"max_clock_mhz"},
        {"memory_clock_mhz"},
        {"throttled_share", "throttled", UNIT_SHARE},
        {"celsius", "°C", UNIT_COUNT, true},
        {"decode_watts", "W in decode"},
        {"power_limit_watts"},
        {"joules_per_token", "J per token"},
        {0},
    };
    struct table *table =
        result_table(analysis->result, "cards", "cards, with all that ran on them", columns);
    vector_each (card, &cards->all) {
        const struct card_event *most = &card->most;
        table_add(table, text_value(most->name), label_value(most->address),
                  value_if(most->is_used, bool_value(true)), count_value(most->memory_used),
                  count_value(most->memory_total), count_value(most->bandwidth),
                  whole_mean_value(card->clock_mhz), count_value(most->max_clock_mhz),
                  whole_mean_value(card->memory_clock_mhz), mean_value(card->throttled),
                  count_value(most->celsius), finite_value(card->energy.watts),
                  watts_value(most->power_limit_mw), finite_value(card->energy.joules_per_token));
    }
}
