/* Runs the stages of a comparison, and gives the verdict. */
#include "tool/diff/diff.h"

#include "tool/base/units.h"
#include "tool/diff/comparison.h"

static const char *const verdict_names[] = {"identical", "noise", "diverged", "incomparable"};

static const char *const verdict_meanings[] = {
    "all that was compared is the same, bit for bit",
    "the runs differ by no more than their types and rounding explain",
    "the runs do not compute the same thing",
    "nothing could be compared",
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
                       "Record fewer, with --tokens, --layer or --only.");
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

static void conclude(struct comparison *comparison, const char *obstacle)
{
    struct result *result = comparison->result;
    if (!obstacle && !comparison->has_evidence && comparison->verdict != VERDICT_DIVERGED)
        obstacle = "The traces share no tensors, logits or token ids.";
    if (obstacle) {
        comparison->verdict = VERDICT_INCOMPARABLE;
        result_finding(result, SEVERITY_WARNING, "incomparable", obstacle,
                       "Record the same model and prompt on both sides, with --tensors.");
    }
    result->facts_are_main = true;
    result_fact(result, "verdict", string_value(verdict_names[comparison->verdict]));
    if (comparison->compared.count > 0) {
        comparison->compared.items[0] = format("compared %s", comparison->compared.items[0]);
        result_headline_of(result, comparison->compared.items, comparison->compared.count);
    }
    result->closing =
        format("%s: %s", verdict_names[comparison->verdict], verdict_meanings[comparison->verdict]);
}

struct result *diff(const struct diff_options *options, enum verdict *verdict)
{
    struct keys *keys = NEW(struct keys);
    if (options->map)
        keys_read_map(keys, options->map);
    struct comparison comparison = {options, .result = NEW(struct result)};
    comparison.a = run_read("A", options->a, keys);
    comparison.b = run_read("B", options->b, keys);
    const struct run *baseline =
        options->baseline ? run_read("the baseline", options->baseline, keys) : NULL;
    comparison.matches = match_requests(comparison.a, comparison.b);
    introduce(comparison.a, comparison.result);
    introduce(comparison.b, comparison.result);

    compare_settings(&comparison);
    const char *obstacle = models_differ(&comparison);
    if (!obstacle) {
        compare_weights(&comparison);
        compare_prompts(&comparison);
        compare_tensors(&comparison, baseline);
        compare_outputs(&comparison);
        compare_times(&comparison);
    }
    conclude(&comparison, obstacle);
    warn_of_unused_names(keys, comparison.result);
    pass_on_findings(comparison.a, comparison.result);
    pass_on_findings(comparison.b, comparison.result);
    result_put_first(comparison.result, "divergence");
    result_sort_findings(comparison.result);
    *verdict = comparison.verdict;
    return comparison.result;
}
