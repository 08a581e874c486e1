/* Turns the runs into a result. */
#include <inttypes.h>
#include <math.h>

#include "tool/base/machine.h"
#include "tool/base/map.h"
#include "tool/base/units.h"
#include "tool/driver/bench/session.h"

/* Starting a shell takes about a millisecond, which pulls the ratio of shorter runs towards 1. */
static const double SHORT_RUN_NS = 10e6;

/* Of the finished rounds, in order. A run without the metric is left out. */
static sample values_of(const struct bench *bench, size_t contender, const char *metric)
{
    sample values = {0};
    vector_each (run, &bench->runs) {
        double value = member_number(run->metrics, metric);
        if (run->contender == contender && run->round < bench->rounds && isfinite(value))
            *vector_push(&values) = value;
    }
    return values;
}

static const char *default_metric(const struct bench_options *options)
{
    return options->traffic ? METRIC_TOTAL : METRIC_WALL;
}

/* Those to be judged come first. */
static struct map metrics_of(const struct bench *bench)
{
    struct map metrics = {0};
    vector_each (metric, &bench->options->metrics)
        map_number(&metrics, text_of(metric->name));
    if (metrics.keys.count == 0 && bench->runs.count > 0)
        map_number(&metrics, text_of(default_metric(bench->options)));
    vector_each (run, &bench->runs) {
        document_members (key, value, run->metrics)
            map_number(&metrics, text_of(key));
    }
    return metrics;
}

static enum direction judged_direction(const struct bench_options *options, const char *metric)
{
    vector_each (judged, &options->metrics) {
        if (strcmp(judged->name, metric) == 0)
            return judged->direction;
    }
    bool is_default = options->metrics.count == 0 && strcmp(metric, default_metric(options)) == 0;
    return is_default ? LOWER_IS_BETTER : DIRECTION_UNKNOWN;
}

static void complain_of_metric(const struct bench *bench, const char *metric, const char *label,
                               size_t runs)
{
    string_builder known = {0};
    document_members (key, value, bench->runs.items[0].metrics)
        append_format(&known, "%s%s", known.count ? ", " : "", key);
    struct finding *finding = result_finding(
        bench->result, SEVERITY_ERROR, "no-metric",
        runs == bench->rounds
            ? format("%s of %s is not always above 0, so it has no ratio.", metric, label)
            : format("%s gave %s in %zu of %s.", label, metric, runs,
                     show_plural(bench->rounds, "run")),
        format(
            "The first run gave: %s. For tokens, `sonde doctor COMMAND` says whether they can be "
            "recorded.",
            text_copy(text_prefix(built(&known), 400)).bytes));
    finding_fact(finding, "metric", string_value(metric));
}

static comparisons compare(const struct bench *bench, const struct map *metrics)
{
    const struct bench_options *options = bench->options;
    comparisons list = {0};
    vector_each (name, &metrics->keys) {
        enum direction direction = judged_direction(options, name->bytes);
        sample first = {0};
        for (size_t i = 0; i < options->contenders.count; i++) {
            const char *label = options->contenders.items[i].label;
            sample own = values_of(bench, i, name->bytes);
            bool is_usable = own.count == bench->rounds && sample_is_positive(&own);
            if (!is_usable && direction)
                complain_of_metric(bench, name->bytes, label, own.count);
            if (i == 0 && !is_usable)
                break;
            if (i == 0)
                first = own;
            else if (is_usable)
                *vector_push(&list) = (struct compared){label,
                                                        name->bytes,
                                                        summary_of(&first).median,
                                                        summary_of(&own).median,
                                                        ratio_of_pairs(&first, &own),
                                                        direction};
        }
    }
    return list;
}

static void add_summaries(const struct bench *bench, const struct map *metrics, bool are_shown)
{
    measurements list = {0};
    vector_each (name, &metrics->keys) {
        for (size_t i = 0; i < bench->options->contenders.count; i++) {
            sample values = values_of(bench, i, name->bytes);
            if (values.count > 0)
                *vector_push(&list) = (struct measured){bench->options->contenders.items[i].label,
                                                        name->bytes, summary_of(&values)};
        }
    }
    add_measurements(bench->result, "command", &list, are_shown);
}

static void add_runs(const struct bench *bench)
{
    static const struct table_column columns[] = {{"position"}, {"pair"},  {"command"},
                                                  {"metric"},   {"value"}, {0}};
    struct table *table = result_table(bench->result, "runs", NULL, columns);
    vector_each (run, &bench->runs) {
        document_members (key, value, run->metrics)
            table_add(table, int_value(run - bench->runs.items), uint_value(run->round),
                      string_value(bench->options->contenders.items[run->contender].label),
                      string_value(key), real_value(json_number_value(value)));
    }
}

static void introduce(const struct bench *bench)
{
    static const struct table_column columns[] = {{"command"}, {"name"}, {"line"}, {0}};
    const struct bench_options *options = bench->options;
    struct table *table = result_table(bench->result, "commands", NULL, columns);
    vector_each (contender, &options->contenders) {
        const char *line = line_to_show(contender->command);
        table_add(table, string_value(contender->label), string_value(contender->name),
                  string_value(line));
        result_headline(bench->result, format("%s  %s", contender->label,
                                              contender->name ? contender->name : line));
    }
    size_t count = options->contenders.count;
    result_headline(bench->result,
                    show_plural(bench->rounds, count == 1   ? "run"
                                               : count == 2 ? "pair"
                                                            : "round"),
                    count > 1 ? format("in random order, seed %" PRIu64, options->seed) : NULL,
                    count > 1 ? format("margin %g%%", options->margin * 100) : NULL,
                    bench->records_tokens ? "tokens recorded" : NULL);
    if (options->traffic)
        traffic_describe(options->traffic, bench->result);
    result_fact(bench->result, "pairs", value_if(count > 1, uint_value(bench->rounds)));
    result_fact(bench->result, "runs", uint_value(bench->rounds));
    result_fact(bench->result, "seed", uint_value(options->seed));
    result_fact(bench->result, "tokens_recorded", bool_value(bench->records_tokens));
    result_fact(bench->result, "parse_errors", uint_value(bench->bad_lines));
    result_fact(bench->result, "cpu", label_value(text_of(machine_cpu())));
}

static void add_remarks(const struct bench *bench)
{
    sample walls = values_of(bench, 0, METRIC_WALL);
    if (!bench->options->without_shell && !bench->options->traffic &&
        summary_of(&walls).median < SHORT_RUN_NS)
        result_finding(bench->result, SEVERITY_NOTE, "short-runs",
                       "These runs are so short that starting the shell is a part of their time.",
                       "-N runs them without one.");
    if (bench->bad_lines > 0)
        result_finding(bench->result, SEVERITY_NOTE, "parse-errors",
                       format("%s among the reported figures could not be read. The first is line "
                              "%.0f: %s",
                              show_plural(bench->bad_lines, "line"),
                              member_number(bench->bad_line, "line"),
                              member_text(bench->bad_line, "message")),
                       NULL);
}

static const char *closing_words(const struct compared *compared)
{
    const struct ratio *ratio = &compared->ratio;
    const char *relation = ratio->verdict == RATIO_INCONCLUSIVE ? "against"
                           : ratio->verdict == RATIO_EQUIVALENT ? "to"
                                                                : "than";
    return format("%s is %s %s A: %s %s", compared->subject, verdict_in_words(compared), relation,
                  compared->metric, show_ratio(ratio->estimate, ratio->low, ratio->high));
}

void bench_conclude(struct bench *bench, bool is_whole)
{
    const struct bench_options *options = bench->options;
    struct result *result = bench->result;
    struct map metrics = metrics_of(bench);
    comparisons list = is_whole ? compare(bench, &metrics) : (comparisons){0};
    add_summaries(bench, &metrics, list.count == 0);
    if (options->contenders.count > 1)
        add_comparisons(result, "command", &list, options->margin);
    const struct compared *first = list.items;
    bool has_verdict = first && first->direction && metrics.keys.items &&
                       first->subject == options->contenders.items[1].label &&
                       first->metric == metrics.keys.items[0].bytes;
    add_verdict_facts(result, has_verdict ? first : NULL, options->margin);
    result->closing = has_verdict && options->contenders.count == 2 ? closing_words(first) : NULL;
    introduce(bench);
    add_runs(bench);
    add_remarks(bench);
}
