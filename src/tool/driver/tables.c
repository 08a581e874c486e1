/* Tables of measurements and of comparisons. */
#include "tool/driver/tables.h"

#include <math.h>

#include "tool/base/units.h"

/* Of the rows that have no verdict. */
enum {
    METRICS_SHOWN = 40
};

/* A table whose first column is the subject. */
static struct table *subject_table(struct result *result, const char *key, const char *title,
                                   const char *subject, const struct table_column *rest)
{
    VECTOR(struct table_column) columns = {0};
    *vector_push(&columns) = (struct table_column){subject, subject};
    do
        *vector_push(&columns) = *rest;
    while (rest++->key);
    return result_table(result, key, title, columns.items);
}

static struct value shown(const char *metric, double number)
{
    return string_value(metric_show(metric, number));
}

void add_measurements(struct result *result, const char *subject, const measurements *list,
                      bool is_shown)
{
    static const struct table_column columns[] = {
        {"metric"}, {"runs"}, {"median"}, {"mad"},        {"min"},    {"max"}, {"mean"},
        {"std"},    {"low"},  {"high"},   {"confidence"}, {"better"}, {0}};
    static const struct table_column shown_columns[] = {{"metric", "metric"},
                                                        {"median", "median"},
                                                        {"interval", "its interval"},
                                                        {"confidence", "at", UNIT_SHARE, true},
                                                        {"min", "min", .is_extra = true},
                                                        {"max", "max", .is_extra = true},
                                                        {"runs", "runs", UNIT_COUNT},
                                                        {0}};
    static const char *const directions[] = {
        [HIGHER_IS_BETTER] = "higher", [LOWER_IS_BETTER] = "lower"};
    struct table *table = subject_table(result, "metrics", NULL, subject, columns);
    struct table *people =
        subject_table(result, NULL, is_shown ? "measured" : NULL, subject, shown_columns);
    people->rows_shown = METRICS_SHOWN;
    vector_each (item, list) {
        const struct summary *summary = &item->summary;
        const char *metric = item->metric;
        table_add(table, string_value(item->subject), string_value(metric),
                  uint_value(summary->count), finite_value(summary->median),
                  finite_value(summary->mad), finite_value(summary->min),
                  finite_value(summary->max), finite_value(summary->mean),
                  finite_value(summary->deviation), finite_value(summary->low),
                  finite_value(summary->high), finite_value(summary->confidence),
                  string_value(directions[metric_direction(metric)]));
        const char *interval = isnan(summary->low + summary->high)
                                   ? NULL
                                   : format("%s to %s", metric_show(metric, summary->low),
                                            metric_show(metric, summary->high));
        table_add(people, string_value(item->subject), string_value(metric),
                  shown(metric, summary->median), string_value(interval),
                  finite_value(summary->confidence), shown(metric, summary->min),
                  shown(metric, summary->max), uint_value(summary->count));
    }
}

bool sample_is_positive(const sample *values)
{
    vector_each (value, values) {
        if (!(*value > 0))
            return false;
    }
    return values->count > 0;
}

static const char *show_change(double ratio)
{
    return format(ratio < 10 ? "%+.1f%%" : "%+.0f%%", (ratio - 1) * 100);
}

const char *show_ratio(double estimate, double low, double high)
{
    if (isnan(low))
        return isnan(estimate) ? NULL : show_change(estimate);
    return format("%s [%s, %s]", show_change(estimate), show_change(low), show_change(high));
}

static bool is_worse(const struct compared *compared)
{
    return compared->ratio.verdict ==
           (compared->direction == HIGHER_IS_BETTER ? RATIO_LOWER : RATIO_HIGHER);
}

const char *verdict_of(const struct compared *compared)
{
    return !compared->direction                            ? NULL
           : compared->ratio.verdict == RATIO_INCONCLUSIVE ? "inconclusive"
           : compared->ratio.verdict == RATIO_EQUIVALENT   ? "equivalent"
           : is_worse(compared)                            ? "slower"
                                                           : "faster";
}

const char *verdict_in_words(const struct compared *compared)
{
    if (compared->ratio.verdict < RATIO_LOWER || metric_is_speed(compared->metric))
        return verdict_of(compared);
    return is_worse(compared) ? "worse" : "better";
}

static struct value pairs_needed(const struct compared *compared, double margin)
{
    bool is_open = compared->direction && compared->ratio.verdict == RATIO_INCONCLUSIVE &&
                   compared->ratio.count > 1;
    return is_open ? uint_value(ratio_pairs_needed(&compared->ratio, margin)) : NO_VALUE;
}

static void add_finding(struct result *result, const char *subject, const struct compared *compared,
                        double margin)
{
    const struct ratio *ratio = &compared->ratio;
    const char *change = format("%s of %s changes by %s", compared->metric, compared->subject,
                                show_ratio(ratio->estimate, ratio->low, ratio->high));
    struct value needed = pairs_needed(compared, margin);
    struct finding *finding = NULL;
    if (is_worse(compared))
        finding = result_finding(
            result, SEVERITY_ERROR, "regression",
            format("%s, which is worse by more than the margin of %g%%.", change, margin * 100),
            "`sonde bench --explain` says which operations account for a change.");
    else if (ratio->verdict == RATIO_INCONCLUSIVE)
        finding = result_finding(
            result, SEVERITY_WARNING, "inconclusive",
            format("%s, which is neither within the margin of %g%% nor beyond it.", change,
                   margin * 100),
            needed.type == VALUE_NULL
                ? "An interval takes two runs of each at least."
                : format(
                      "About %s of each should settle it, unless the true change is close to the "
                      "margin. A quieter machine or a wider --margin needs fewer.",
                      show_plural(needed.u, "run")));
    if (finding) {
        finding_fact(finding, subject, string_value(compared->subject));
        finding_fact(finding, "metric", string_value(compared->metric));
    }
}

void add_comparisons(struct result *result, const char *subject, comparisons *list, double margin)
{
    static const struct table_column columns[] = {
        {"metric"},     {"verdict"},     {"a_median"},   {"b_median"},     {"ratio"},
        {"low"},        {"high"},        {"confidence"}, {"p_value"},      {"median_ratio"},
        {"median_low"}, {"median_high"}, {"pairs"},      {"pairs_needed"}, {0}};
    static const struct table_column shown_columns[] = {{"metric", "metric"},
                                                        {"a", "A", .is_extra = true},
                                                        {"b", "now", .is_extra = true},
                                                        {"change", "change"},
                                                        {"confidence", "at", UNIT_SHARE, true},
                                                        {"median", "by median", .is_extra = true},
                                                        {"verdict", "verdict", UNIT_LABEL},
                                                        {0}};
    VECTOR(struct ratio *) judged = {0};
    vector_each (item, list) {
        if (item->direction)
            *vector_push(&judged) = &item->ratio;
    }
    ratios_judge(judged.items, judged.count, margin);

    struct table *table = subject_table(result, "comparisons", NULL, subject, columns);
    struct table *people = subject_table(result, NULL, "against A", subject, shown_columns);
    people->rows_shown = judged.count + METRICS_SHOWN;
    result_make_main(result, table);
    vector_each (item, list) {
        const struct ratio *ratio = &item->ratio;
        struct value confidence = value_if(ratio->count > 1, real_value(1 - ratio->error_rate));
        table_add(table, string_value(item->subject), string_value(item->metric),
                  string_value(verdict_of(item)), finite_value(item->a), finite_value(item->b),
                  finite_value(ratio->estimate), finite_value(ratio->low),
                  finite_value(ratio->high), confidence, finite_value(ratio->p),
                  finite_value(ratio->raw.median), finite_value(ratio->raw.low),
                  finite_value(ratio->raw.high),
                  value_if(ratio->raw.count, uint_value(ratio->count)), pairs_needed(item, margin));
        table_add(people, string_value(item->subject), string_value(item->metric),
                  shown(item->metric, item->a), shown(item->metric, item->b),
                  string_value(show_ratio(ratio->estimate, ratio->low, ratio->high)), confidence,
                  string_value(show_ratio(ratio->raw.median, NAN, NAN)),
                  string_value(verdict_in_words(item)));
        if (item->direction)
            add_finding(result, subject, item, margin);
    }
}

void add_verdict_facts(struct result *result, const struct compared *compared, double margin)
{
    const struct ratio *ratio = compared ? &compared->ratio : NULL;
    result_fact(result, "verdict", string_value(ratio ? verdict_of(compared) : NULL));
    result_fact(result, "metric", string_value(ratio ? compared->metric : NULL));
    result_fact(result, "ratio", finite_value(ratio ? ratio->estimate : NAN));
    result_fact(result, "low", finite_value(ratio ? ratio->low : NAN));
    result_fact(result, "high", finite_value(ratio ? ratio->high : NAN));
    result_fact(result, "median_ratio", finite_value(ratio ? ratio->raw.median : NAN));
    result_fact(result, "pairs_needed", ratio ? pairs_needed(compared, margin) : NO_VALUE);
    result_fact(result, "margin", real_value(margin));
}
