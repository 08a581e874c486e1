/* Runs the stages of a comparison, and gives the verdict. */
#include "tool/diff/diff.h"

#include "tool/base/units.h"
#include "tool/diff/comparison.h"
#include "tool/result/merge.h"

static const char *const verdict_names[] = {"identical", "noise", "diverged", "incomparable"};

static const char *const verdict_meanings[] = {
    "all that was compared is the same, bit for bit",
    "the runs differ by no more than their types and rounding explain",
    "the runs do not compute the same thing",
    "the runs cannot be compared",
};

/* What is wrong with either trace bears on the comparison. */
static void pass_on_findings(const struct run *run, struct result *result)
{
    vector_each (finding, &run->analysis.result->findings) {
        if (finding->severity == SEVERITY_NOTE && strcmp(finding->code, "eval-callback") != 0)
            continue;
        struct finding *copy = vector_push(&result->findings);
        *copy = *finding;
        copy->message = format("In %s: %s", run->label, finding->message);
        finding_fact(copy, "trace", string_value(run->label));
    }
    if (run->rows->left_out > 0)
        result_finding(result, SEVERITY_WARNING, "rows-left-out",
                       format("%s has more rows than fit in memory: its last %s are not compared.",
                              run->label, show_count(run->rows->left_out)),
                       "Record fewer, with --positions, --layer or --only.");
}

static void warn_of_unused_names(const struct keys *keys, struct result *result)
{
    string_builder names = {0};
    for (size_t i = 0; i < keys->renamings.count; i++) {
        if (!keys->renamings.items[i].is_used)
            append_format(&names, "%s%s", names.count ? ", " : "",
                          keys->renamed.keys.items[i].bytes);
    }
    if (names.count > 0)
        result_finding(result, SEVERITY_WARNING, "unused-name",
                       format("The map renames what neither trace has: %s.", names.items),
                       "A name has no layer in it. To list a trace's names, diff it with itself "
                       "in JSON, and read `key` in the table `tensors`.");
}

static void introduce(const struct run *run, struct result *result)
{
    const struct result *own = run->analysis.result;
    result_headline(result, format("%s  %s", run->label, run->trace->path),
                    own->headlines.count ? own->headlines.items[0] : NULL);
}

/* One model, or both runs whole. */
static void compare_model(struct comparison *comparison, const struct run *baseline)
{
    const char *obstacle = models_differ(comparison);
    comparison->are_unrelated = obstacle != NULL;
    if (!obstacle) {
        compare_weights(comparison);
        compare_configurations(comparison);
        compare_prompts(comparison);
        compare_tensors(comparison, baseline);
        compare_outputs(comparison);
        report_other_mismatches(comparison);
        compare_times(comparison);
    }
    if (!obstacle && !comparison->has_evidence && comparison->verdict != VERDICT_DIVERGED)
        obstacle = "The traces share no tensors, logits or token ids.";
    /* A fault inside the model often leaves the logits within their noise. */
    if (comparison->tensors_pair_nowhere && comparison->verdict != VERDICT_DIVERGED) {
        comparison->verdict = VERDICT_INCOMPARABLE;
    } else if (obstacle) {
        comparison->verdict = VERDICT_INCOMPARABLE;
        result_finding(comparison->result, SEVERITY_WARNING, "incomparable", obstacle,
                       "Record the same model and prompt on both sides, with --tensors.");
    }
    if (comparison->compared.count > 0) {
        comparison->compared.items[0] = format("compared %s", comparison->compared.items[0]);
        result_headline_of(comparison->result, comparison->compared.items,
                           comparison->compared.count);
    }
}

static const struct run *baseline_for(const struct run *a, const struct run *baseline,
                                      const struct model *model, struct keys *keys)
{
    if (!baseline)
        return NULL;
    model_pairs pairs = pair_models(a, baseline);
    vector_each (pair, &pairs) {
        if (pair->a == model && (pair->b || !model))
            return run_of_model(baseline, pair->b, keys);
    }
    fail("the baseline %s does not have the models of %s", baseline->trace->path, a->trace->path);
}

/* The others' agreement says nothing of a model that answers requests, so only a fault goes before
 * its being incomparable. A model of which nothing was recorded has no say: that gives 0. */
static int say_in_verdict(const struct comparison *own)
{
    static const int says[] = {[VERDICT_IDENTICAL] = 1,
                               [VERDICT_NOISE] = 2,
                               [VERDICT_INCOMPARABLE] = 3,
                               [VERDICT_DIVERGED] = 4};
    bool counts = own->a->model->leads && (own->are_unrelated || own->tensors_pair_nowhere);
    return own->verdict != VERDICT_INCOMPARABLE || counts ? says[own->verdict] : 0;
}

/* The facts are those of the model that decides the verdict; tables.models has each one's own. */
static void compare_models(struct comparison *whole, const model_pairs *pairs,
                           const struct run *baseline, struct keys *keys)
{
    static const struct table_column columns[] = {{"model", "model"},
                                                  {"verdict", "verdict"},
                                                  {"rows_compared", "rows", UNIT_COUNT},
                                                  {"tokens_compared", "tokens", UNIT_COUNT},
                                                  {"a_tokens_per_s"},
                                                  {"b_tokens_per_s"},
                                                  {0}};
    struct table *table = result_table(whole->result, "models", "models", columns);
    const struct result *deciding = NULL;
    int most_say = 0;
    whole->verdict = VERDICT_INCOMPARABLE;
    vector_each (pair, pairs) {
        const char *label = pair->a ? pair->a->label : pair->b->label;
        if (!pair->a || !pair->b) {
            result_finding(whole->result, SEVERITY_WARNING, "unmatched-model",
                           format("Only %s has the model %s, so it is not compared.",
                                  pair->a ? "A" : "B", label ? label : "without a name"),
                           "--model chooses the models to compare.");
            continue;
        }
        struct comparison own = {whole->options,
                                 run_of_model(whole->a, pair->a, keys),
                                 run_of_model(whole->b, pair->b, keys),
                                 whole->matches,
                                 NEW(struct result),
                                 .has_divergence = whole->has_divergence};
        compare_model(&own, baseline_for(whole->a, baseline, pair->a, keys));
        whole->has_divergence = own.has_divergence;
        table_add(table, string_value(label), string_value(verdict_names[own.verdict]));
        for (size_t i = 2; i < table->width; i++)
            table_row(table, table_rows(table) - 1)[i] = result_get(own.result, columns[i].key);
        merge_tables(whole->result, own.result, label);
        merge_text(whole->result, own.result, label);
        vector_each (finding, &own.result->findings)
            merge_finding(whole->result, finding, label);
        if (say_in_verdict(&own) > most_say) {
            most_say = say_in_verdict(&own);
            whole->verdict = own.verdict;
            deciding = own.result;
        }
    }
    for (size_t i = 0; deciding && i < deciding->facts.count; i++)
        *vector_push(&whole->result->facts) = deciding->facts.items[i];
}

static void note_unmatched(const struct comparison *comparison)
{
    size_t in_a = comparison->a->requests->known;
    size_t in_b = comparison->b->requests->known;
    if (MAX(in_a, in_b) > comparison->matches.count && in_a > 0 && in_b > 0)
        result_finding(comparison->result, SEVERITY_NOTE, "unmatched-requests",
                       format("A has %s, and B has %zu.", show_plural(in_a, "request"), in_b),
                       "Those without a partner are not compared.");
}

struct result *diff(const struct diff_options *options, enum verdict *verdict)
{
    struct keys *keys = NEW(struct keys);
    if (options->map)
        keys_read_map(keys, options->map);
    const struct run *a = run_read("A", options->a, options->selection);
    const struct run *b = run_read("B", options->b, options->selection);
    const struct run *baseline =
        options->baseline ? run_read("the baseline", options->baseline, options->selection) : NULL;
    struct result *result = NEW(struct result);
    struct comparison comparison = {options, a, b, match_requests(a, b), result};
    introduce(a, result);
    introduce(b, result);

    model_pairs pairs = pair_models(a, b);
    compare_settings(&comparison, &pairs);
    if (pairs.items->a || pairs.items->b) {
        compare_models(&comparison, &pairs, baseline, keys);
    } else {
        comparison.a = run_of_model(a, NULL, keys);
        comparison.b = run_of_model(b, NULL, keys);
        compare_model(&comparison, baseline_for(a, baseline, NULL, keys));
    }
    note_unmatched(&comparison);
    result->facts_are_main = true;
    result_fact(result, "verdict", string_value(verdict_names[comparison.verdict]));
    result->closing =
        format("%s: %s", verdict_names[comparison.verdict], verdict_meanings[comparison.verdict]);
    if (comparison.verdict == VERDICT_NOISE && result_finds(result, "quality-loss"))
        result->closing = format("%s, but that costs quality", result->closing);
    warn_of_unused_names(keys, result);
    pass_on_findings(a, result);
    pass_on_findings(b, result);
    result_put_first(result, "divergence");
    result_sort_findings(result);
    *verdict = comparison.verdict;
    return result;
}
