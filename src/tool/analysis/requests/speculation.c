/* Sums up the requests' drafts for each model, and raises `speculation-loss`. docs/speculation.md
 * explains the estimates. */
#include "tool/analysis/requests/speculation.h"

#include <inttypes.h>

#include "tool/analysis/requests/concerned.h"
#include "tool/analysis/requests/table.h"
#include "tool/base/units.h"
#include "tool/dialect/drafters.h"

/* Smaller differences lie within the error of the estimates. */
static const double LEAST_SLOWDOWN = 1.15;
static const double LEAST_LOSS_NS = 100e6;

/* A token costs more in a short batch than in a long one, so the speed of shorter drafts is
 * overrated. They must gain up to this much more, by how much is cut off. */
static const double CUT_MARGIN = 0.35;

/* The tokens that have plain passes to compare with stand for all, if they are so many. */
static const double MEASURED_SHARE = 0.9;

enum {
    /* Fewer say more about the machine's noise than about the drafts. */
    LEAST_PASSES = 12,
    LEAST_REFERENCES = 3,
    POSITIONS_SHOWN = 8
};

struct model_drafts {
    uint64_t drafted;
    uint64_t accepted;
    uint64_t drafted_at[DRAFT_POSITIONS];
    uint64_t accepted_at[DRAFT_POSITIONS];
    uint64_t passes;
    uint64_t draft_ns;
    uint64_t verify_ns;
    unsigned drafters;
    struct draft_costs measured;
    struct draft_costs bounded;
    uint64_t longest_round;
    struct concerned slowed;
};

struct speculation {
    const struct query *query;
    VECTOR(struct model_drafts *) by_model; /* NULL for one that does not speculate */
};

static void on_request(void *state, const struct request *request)
{
    struct speculation *speculation = state;
    const struct draft_account *own = &request->account.drafts;
    /* Where no token is seen, neither is what was accepted. */
    if ((own->drafted == 0 && own->drafters == 0) || request->generated_tokens == 0 ||
        !query_covers_request(speculation->query, request))
        return;
    struct model_drafts **kept = vector_at(&speculation->by_model, request->place.model);
    struct model_drafts *sum = *kept = *kept ? *kept : NEW(struct model_drafts);
    sum->drafted += own->drafted;
    sum->accepted += own->accepted;
    for (size_t at = 0; at < DRAFT_POSITIONS; at++) {
        sum->drafted_at[at] += own->drafted_at[at];
        sum->accepted_at[at] += own->accepted_at[at];
    }
    sum->passes += (uint64_t)request->decodes;
    sum->draft_ns += own->draft_ns;
    sum->verify_ns += own->verify_ns;
    sum->drafters |= own->drafters;
    draft_costs_add(&sum->measured, &own->measured);
    draft_costs_add(&sum->bounded, &own->bounded);
    sum->longest_round = MAX(sum->longest_round, own->longest_round);
    uint64_t spent = own->measured.spent_ns + own->bounded.spent_ns;
    uint64_t plain = own->measured.plain_ns + own->bounded.plain_ns;
    if (spent > plain)
        concerned_add(&sum->slowed, request, spent - plain);
}

struct speculation *speculation_begin(const struct analysis *analysis)
{
    struct speculation *speculation = NEW(struct speculation);
    speculation->query = analysis->query;
    trace_observe(analysis->trace, (struct observer){speculation, .on_request = on_request});
    return speculation;
}

struct verdict {
    struct draft_costs costs;
    bool is_measured; /* else `plain_ns` is only an upper bound */
    bool is_loss;
    int64_t best_length; /* 0 for no drafts, or UNKNOWN */
    double best_speedup;
};

/* Drafts cut to a length keep what was accepted up to there. Each drafted token is taken to cost
 * the same. */
static void favour_length(const struct model_drafts *sum, struct verdict *verdict)
{
    const struct draft_costs *costs = &verdict->costs;
    double unavoidable = (double)costs->base_ns + (double)costs->fixed_ns;
    double for_drafts = MAX((double)costs->spent_ns - unavoidable, 0);
    double drafted = 0;
    double accepted = 0;
    double best_merit = 1;
    verdict->best_length = 0;
    for (size_t at = 0; at < DRAFT_POSITIONS - 1 && sum->drafted_at[at] > 0; at++) {
        drafted += (double)sum->drafted_at[at];
        accepted += (double)sum->accepted_at[at];
        double kept = drafted / (double)sum->drafted;
        double speedup = (1 + accepted / (double)sum->passes) * (double)costs->base_ns /
                         (unavoidable + for_drafts * kept);
        double merit = speedup / (1 + CUT_MARGIN * (1 - kept));
        if (merit > best_merit) {
            best_merit = merit;
            verdict->best_length = (int64_t)at + 1;
            verdict->best_speedup = speedup;
        }
    }
}

static struct verdict judge(const struct model_drafts *sum)
{
    struct verdict verdict = {sum->measured, .best_length = UNKNOWN};
    struct draft_costs *costs = &verdict.costs;
    verdict.is_measured =
        costs->references >= LEAST_REFERENCES && costs->passes >= LEAST_PASSES &&
        costs->base_ns > 0 &&
        (double)costs->tokens >= MEASURED_SHARE * (double)(costs->tokens + sum->bounded.tokens);
    if (verdict.is_measured)
        favour_length(sum, &verdict);
    else
        draft_costs_add(costs, &sum->bounded);
    if (costs->references < LEAST_REFERENCES)
        costs->plain_ns = costs->most_ns;
    /* One slow pass may have any cause. */
    double spent = (double)costs->spent_ns - (double)sum->longest_round;
    verdict.is_loss = costs->passes >= LEAST_PASSES && sum->slowed.count > 0 &&
                      spent >= LEAST_SLOWDOWN * (double)costs->plain_ns &&
                      spent - (double)costs->plain_ns >= LEAST_LOSS_NS;
    return verdict;
}

static struct value speedup_of(const struct verdict *verdict)
{
    return ratio_value((double)verdict->costs.plain_ns, (double)verdict->costs.spent_ns);
}

static const char *acceptance_words(const struct model_drafts *sum)
{
    return sum->drafted == 0 ? "no token drafted"
                             : format("%s of %s accepted", show_count(sum->accepted),
                                      show_plural(sum->drafted, "drafted token"));
}

static const char *speed_words(const struct verdict *verdict)
{
    double speedup = value_number(speedup_of(verdict));
    return verdict->is_measured ? format("an estimated %.2f times the speed without", speedup)
           : verdict->is_loss   ? format("at most %.2f times the speed without", speedup)
                                : "too few plain passes to say if it paid";
}

void speculation_facts(const struct analysis *analysis)
{
    const struct speculation *speculation = analysis->speculation;
    struct result *result = analysis->result;
    struct model_drafts all = {0};
    struct verdict verdict = {.best_length = UNKNOWN};
    size_t count = 0;
    for (size_t id = 0; id < speculation->by_model.count; id++) {
        const struct model_drafts *sum = speculation->by_model.items[id];
        if (!sum)
            continue;
        count++;
        all.drafted += sum->drafted;
        all.accepted += sum->accepted;
        all.verify_ns += sum->verify_ns;
        verdict = judge(sum);
        result_headline(result,
                        trace_leaders(analysis->trace) > 1
                            ? trace_model(analysis->trace, (uint16_t)id)->label
                            : NULL,
                        acceptance_words(sum), speed_words(&verdict));
    }
    bool has_estimate = count == 1 && verdict.is_measured;
    result_fact(result, "drafted_tokens", value_if(count, uint_value(all.drafted)));
    result_fact(result, "accepted_tokens", value_if(count, uint_value(all.accepted)));
    result_fact(result, "verify_ns", value_if(count, uint_value(all.verify_ns)));
    result_fact(result, "estimated_speculation_speedup",
                value_if(has_estimate, speedup_of(&verdict)));
    result_fact(result, "estimated_draft_length",
                value_if(has_estimate, count_value(verdict.best_length)));
}

static const char *remedy(const struct model *model, const struct model_drafts *sum,
                          const struct verdict *verdict)
{
    const char *off = drafters_off(model->about.runtime, sum->drafters);
    if (verdict->best_length < 0)
        return format("Decode without drafts%s. Too few passes had no draft to say whether shorter "
                      "ones would pay.",
                      off);
    if (verdict->best_length == 0)
        return format("Decode without drafts%s. By an estimate from this run's acceptance, no "
                      "length would be worth it.",
                      off);
    uint64_t length = (uint64_t)verdict->best_length;
    const char *flags = drafters_flags(model->about.runtime, sum->drafters, length);
    return format(
        "Draft at most %s%s%s. By an estimate from this run's acceptance, that gives up to %.1f "
        "times the speed of plain decoding. Or decode without drafts%s.",
        show_plural(length, "token"), flags ? ", " : "", flags ? flags : "", verdict->best_speedup,
        off);
}

static void add_loss(const struct analysis *analysis, const struct model *model,
                     const struct model_drafts *sum, const struct verdict *verdict)
{
    const struct draft_costs *costs = &verdict->costs;
    struct finding *finding = concerned_finding(
        analysis, &sum->slowed, "speculation-loss",
        format("Speculation slowed decoding down, with %s: %s took %s, and would take %s %s "
               "without drafts, going by this run's passes %s.",
               acceptance_words(sum), show_plural(costs->tokens, "token"),
               show_duration((double)costs->spent_ns),
               verdict->is_measured ? "an estimated" : "at most",
               show_duration((double)costs->plain_ns),
               verdict->is_measured ? "that had none" : "with the shortest ones"),
        remedy(model, sum, verdict));
    finding_fact(finding, "cost_ns", uint_value(costs->spent_ns - costs->plain_ns));
    finding_fact(finding, "estimated_draft_length", count_value(verdict->best_length));
}

void speculation_findings(const struct analysis *analysis)
{
    const struct speculation *speculation = analysis->speculation;
    for (size_t id = 0; id < speculation->by_model.count; id++) {
        const struct model_drafts *sum = speculation->by_model.items[id];
        struct verdict verdict = sum ? judge(sum) : (struct verdict){0};
        if (sum && verdict.is_loss)
            add_loss(analysis, trace_model(analysis->trace, (uint16_t)id), sum, &verdict);
    }
}

static struct table *positions_table(const struct analysis *analysis)
{
    static const struct table_column columns[] = {
        {"model", "model"},
        {"position", "position"},
        {"drafted_tokens", "drafted", UNIT_COUNT},
        {"accepted_tokens", "accepted", UNIT_COUNT},
        {"acceptance", "share", UNIT_GAUGE},
        {0},
    };
    bool has_several = trace_leaders(analysis->trace) > 1;
    struct table *table = result_table(analysis->result, "draft_positions", "drafts, by position",
                                       columns_of_models(analysis->trace, columns));
    table->rows_shown = query_rows(analysis->query, has_several ? 0 : POSITIONS_SHOWN);
    return table;
}

void speculation_table(const struct analysis *analysis)
{
    const struct speculation *speculation = analysis->speculation;
    struct table *table = NULL;
    for (size_t id = 0; id < speculation->by_model.count; id++) {
        const struct model_drafts *sum = speculation->by_model.items[id];
        const char *label = trace_model(analysis->trace, (uint16_t)id)->label;
        if (!sum)
            continue;
        result_headline(analysis->result, trace_leaders(analysis->trace) > 1 ? label : NULL,
                        sum->draft_ns ? format("drafting %s", show_duration((double)sum->draft_ns))
                                      : NULL,
                        format("verifying %s", show_duration((double)sum->verify_ns)));
        for (size_t at = 0; at < DRAFT_POSITIONS && sum->drafted_at[at] > 0; at++) {
            table = table ? table : positions_table(analysis);
            table_add(table, string_value(label), uint_value(at + 1),
                      uint_value(sum->drafted_at[at]), uint_value(sum->accepted_at[at]),
                      ratio_value((double)sum->accepted_at[at], (double)sum->drafted_at[at]));
        }
    }
}
