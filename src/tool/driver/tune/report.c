/* Turns the search and its confirmation into a result. */
#include <math.h>

#include "core/ring/clock.h"
#include "tool/base/unicode.h"
#include "tool/base/units.h"
#include "tool/collect/privacy.h"
#include "tool/driver/tune/session.h"

/* A part of a run that shrinks by less may have done so by chance. */
static const double NOTABLE_DROP = 0.15;

static const struct {
    const char *metric;
    const char *words;
} figures[] = {{METRIC_TOTAL, "total time"},
               {METRIC_TTFT, "time to the first token"},
               {METRIC_TOKENS, "tokens a second"},
               {METRIC_THROUGHPUT, "throughput"},
               {METRIC_MEMORY, "peak memory"}};

static const char *goal_words(const struct tune *tune)
{
    size_t i = 0;
    while (strcmp(figures[i].metric, tune->metric) != 0)
        i++;
    return figures[i].words;
}

/* On one printable line, in which bash and zsh read back every byte. */
static const char *quoted(const char *word)
{
    if (strcmp(printable(text_of(word)), word) == 0)
        return shell_quoted(word);
    string_builder out = {0};
    for (struct text rest = text_of(word); rest.size > 0;) {
        const char *at = rest.bytes;
        int32_t character = utf8_take(&rest);
        bool is_plain = character > 0 && !is_control(character) && !strchr("'\\", *at);
        for (; at < rest.bytes; at++)
            append_format(&out,
                          is_plain      ? "%c"
                          : *at == '\n' ? "\\n"
                                        : "\\%03o",
                          (unsigned char)*at);
    }
    return format("$'%s'", out.items);
}

/* A report may be passed around, so a key is left to a variable, and the shell asks for that. */
static const char *without_secret(const struct llama_command *command, const char *before,
                                  const char *word)
{
    const struct llama_option *option = llama_option_named(command->options, before);
    const char *masked =
        describe_command((char *[]){"-", (char *)before, (char *)word, NULL}, true);
    if (option && option->value)
        return ends_with(text_of(masked), " ***") && option->variable
                   ? format("\"${%s:?}\"", option->variable)
                   : NULL;
    int name = (int)strcspn(word, "=");
    return word[0] != '-' && ends_with(text_of(masked), format(" '%.*s=***'", name, word))
               ? format("%.*s=\"${%.*s:?}\"", name, word, name, word)
               : NULL;
}

static const char *line_of(const struct candidate *candidate, const char *(*quote)(const char *))
{
    words list = llama_command_words(&candidate->command);
    string_builder line = {0};
    for (size_t i = 0; i < list.count; i++) {
        const char *hidden =
            i ? without_secret(&candidate->command, list.items[i - 1], list.items[i]) : NULL;
        append_format(&line, "%s%s", i ? " " : "", hidden ? hidden : quote(list.items[i]));
    }
    return line.items;
}

struct compared confirmed(const struct tune *tune, const char *metric)
{
    sample sides[2] = {0};
    for (size_t i = 0; i < COUNT_OF(sides); i++) {
        vector_each (run, &tune->confirming[i])
            *vector_push(&sides[i]) = member_number(*run, metric);
    }
    if (!sample_is_positive(&sides[0]) || !sample_is_positive(&sides[1]))
        return (struct compared){0};
    struct compared compared = {"tuned",
                                metric,
                                summary_of(&sides[0]).median,
                                summary_of(&sides[1]).median,
                                ratio_of_pairs(&sides[0], &sides[1]),
                                metric_direction(metric)};
    ratios_judge((struct ratio *[]){&compared.ratio}, 1, DEFAULT_MARGIN);
    return compared;
}

static void add_confirmation(const struct tune *tune)
{
    static const struct table_column columns[] = {{"metric"}, {"a_median"}, {"b_median"}, {"ratio"},
                                                  {"low"},    {"high"},     {0}};
    static const struct table_column shown_columns[] = {
        {"metric", "measure"}, {"a", "yours"}, {"b", "tuned"}, {"change", "change [95%]"}, {0}};
    struct table *table = result_table(tune->result, "comparisons", NULL, columns);
    struct table *people = result_table(tune->result, NULL,
                                        format("against your command, in %s of new runs",
                                               show_plural(tune->confirming[0].count, "pair")),
                                        shown_columns);
    for (size_t i = 0; i < COUNT_OF(figures); i++) {
        struct compared own = confirmed(tune, figures[i].metric);
        if (!own.metric)
            continue;
        table_add(table, string_value(own.metric), real_value(own.a), real_value(own.b),
                  real_value(own.ratio.estimate), real_value(own.ratio.low),
                  real_value(own.ratio.high));
        table_add(people, string_value(figures[i].words),
                  string_value(metric_show(own.metric, own.a)),
                  string_value(metric_show(own.metric, own.b)),
                  string_value(show_ratio(own.ratio.estimate, own.ratio.low, own.ratio.high)));
    }
}

/* The part of the run that it shortened most. */
static const char *why_of(const struct change *change)
{
    static const char *const parts[][2] = {{"prefill_ns", "Prefill"},
                                           {"decode_ns", "Decode"},
                                           {"draft_ns", "Drafting"},
                                           {"load_ns", "Loading"}};
    const char *why = change->why;
    double most = DEFAULT_MARGIN * trial_median(change->without, METRIC_TOTAL);
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        double before = trial_median(change->without, parts[i][0]);
        double after = fmax(trial_median(change->with, parts[i][0]), 0);
        if (before - after > fmax(most, NOTABLE_DROP * before)) {
            most = before - after;
            why = format("%s %s went from %s to %s.", change->why, parts[i][1],
                         show_duration(before), after > 0 ? show_duration(after) : "nothing");
        }
    }
    return why;
}

static const char *outcome_of(const struct tune *tune, const struct change *change, bool is_taken)
{
    static const char *const refusals[] = {
        [REFUSAL_TOO_SLOW] = "too slow",   [REFUSAL_FAILED] = "failed",
        [REFUSAL_WRONG] = "wrong",         [REFUSAL_LOSSY] = "lossy",
        [REFUSAL_UNCHECKED] = "unchecked", [REFUSAL_OTHER_WORK] = "other work",
        [REFUSAL_MEMORY] = "over memory",  [REFUSAL_NO_EFFECT] = "no effect"};
    if (!change->with)
        return "not tried";
    if (change->with->refusal)
        return refusals[change->with->refusal];
    if (has_change(tune, tune->best, change))
        return is_taken ? "taken" : "unconfirmed";
    vector_each (other, &tune->changes) {
        if (other->group && other->group == change->group && has_change(tune, tune->best, other) &&
            !has_change(tune, change->without, other))
            return "outdone";
    }
    return search_has_lost(tune, change) ? "slower" : "no clear gain";
}

static void add_refusal(const struct tune *tune, const struct change *change)
{
    enum refusal refusal = change->with ? change->with->refusal : REFUSAL_NONE;
    if (refusal == REFUSAL_NONE || refusal == REFUSAL_TOO_SLOW || refusal == REFUSAL_MEMORY ||
        refusal == REFUSAL_NO_EFFECT || (refusal == REFUSAL_LOSSY && !isnan(tune->options->max_kl)))
        return;
    struct text reason = text_of(change->with->reason);
    const char *message = format("With %s, the program %s%s", candidate_label(tune, change->with),
                                 reason.bytes, ends_with(reason, ".") ? "" : ".");
    struct finding *finding =
        refusal == REFUSAL_WRONG
            ? result_finding(
                  tune->result, SEVERITY_WARNING, "setting-wrong", message,
                  "Run `sonde record --verify` with and without it, to see whether the "
                  "fault is in your own command too. If there is none, --max-kl allows it.")
            : result_finding(tune->result, SEVERITY_NOTE, "setting-dropped", message,
                             refusal == REFUSAL_LOSSY ? "--max-kl allows such a change."
                             : refusal == REFUSAL_UNCHECKED
                                 ? "Another model file can be judged only if it has the same "
                                   "model, as another quantisation does."
                                 : NULL);
    finding_fact(finding, "change", string_value(change->label));
}

static void add_changes(const struct tune *tune, bool is_taken)
{
    static const struct table_column columns[] = {{"change", "change", .is_vital = true},
                                                  {"outcome", "outcome", .is_vital = true},
                                                  {"ratio"},
                                                  {"shown_ratio", "gave", .is_vital = true},
                                                  {"runs", "runs", UNIT_COUNT, true},
                                                  {"kl_mean", "KL"},
                                                  {"peak_bytes", "memory", UNIT_BYTES},
                                                  {"why"},
                                                  {0}};
    struct table *table = result_table(
        tune->result, "changes",
        format("what each change did to the %s, in the search", goal_words(tune)), columns);
    struct passage passage = {"why"};
    size_t untried = 0;
    vector_each (change, &tune->changes) {
        const struct candidate *with = change->with ?: &(struct candidate){.kl = NAN};
        const char *outcome = outcome_of(tune, change, is_taken);
        bool is_kept = is_taken && has_change(tune, tune->best, change);
        double ratio = change->with ? search_ratio(tune, change->without, with) : NAN;
        table_add(table, string_value(change->label), string_value(outcome), finite_value(ratio),
                  string_value(show_ratio(ratio, NAN, NAN)), uint_value(with->runs.count),
                  finite_value(with->kl), finite_value(trial_median(with, METRIC_MEMORY)),
                  string_value(with->reason ? with->reason
                               : is_kept    ? why_of(change)
                                            : change->why));
        if (is_kept)
            *vector_push(&passage.remarks) = (struct remark){
                .subject = printable(text_of(change->label)), .body = why_of(change)};
        add_refusal(tune, change);
        untried += !change->with;
    }
    if (passage.remarks.count > 0)
        *vector_push(&tune->result->passages) = passage;
    if (untried > 0 && !spawn_interruption() && !tune->own->refusal)
        result_finding(tune->result, SEVERITY_WARNING, "out-of-time",
                       format("There was no time to try %zu of %s, since a run takes %s.", untried,
                              show_plural(tune->changes.count, "change"),
                              show_duration((double)tune->best->run_ns)),
                       "Raise --time, or give the command less to do.");
}

static const char *verdict_after(const struct tune *tune, const struct compared *goal)
{
    if (tune->own->refusal)
        return NULL;
    if (tune->best == tune->own || tune->best->refusal || is_over_memory(tune, tune->best))
        return "unchanged";
    if (!goal->metric)
        return "unconfirmed";
    return strcmp(verdict_of(goal), "faster") == 0 ? "faster"
           : is_over_memory(tune, tune->own)       ? "smaller"
                                                   : "unchanged";
}

static void add_remarks(const struct tune *tune, const struct compared *goal, bool is_taken)
{
    if (spawn_interruption())
        result_finding(tune->result, SEVERITY_ERROR, "interrupted",
                       format("Interrupted after %s.", show_plural(tune->runs, "run")), NULL);
    if (is_taken && isnan(tune->best->kl))
        result_finding(tune->result, SEVERITY_NOTE, "kl-unknown",
                       "The runs gave no logits that could be compared, so the KL divergence is "
                       "not known. Each change was only checked against arithmetic.",
                       "llama-bench reads no logits, and --prompt-cache skips some.");
    if (is_over_memory(tune, tune->best)) {
        result_finding(
            tune->result, SEVERITY_ERROR, "over-memory",
            format("Nothing that was tried fits in %s. The least was %s.",
                   show_scaled((double)tune->options->max_memory, "B"),
                   show_scaled(trial_median(tune->best, METRIC_MEMORY), "B")),
            "Allow a quantised cache with --max-kl, --try a smaller model, or lower -c.");
    } else if (goal->metric && !is_taken) {
        struct finding *finding = result_finding(
            tune->result, SEVERITY_NOTE, "not-confirmed",
            format("The search's best was %s, but new runs did not show it to gain more than %g%%.",
                   candidate_label(tune, tune->best), DEFAULT_MARGIN * 100),
            goal->ratio.verdict == RATIO_INCONCLUSIVE
                ? "More --time, or a quieter machine, can prove a smaller gain."
                : NULL);
        finding_fact(finding, "command", string_value(line_of(tune->best, shell_quoted)));
    }
}

static const char *closing_words(const struct tune *tune, const struct compared *goal,
                                 const char *verdict)
{
    if (!verdict || is_over_memory(tune, tune->best))
        return NULL;
    if (strcmp(verdict, "unchanged") == 0)
        return spawn_interruption() || result_finds(tune->result, "out-of-time")
                   ? "nothing has beaten your command so far"
               : goal->metric ? "nothing is proved to beat your command"
                              : format("nothing beats your command, of %s",
                                       show_plural(tune->changes.count, "change"));
    if (!goal->metric)
        return "the best so far, which no new runs have confirmed:";
    return format("%s: %s %s, with",
                  strcmp(verdict, "faster") == 0 ? "faster" : "within the memory", goal_words(tune),
                  show_ratio(goal->ratio.estimate, goal->ratio.low, goal->ratio.high));
}

void report_tuning(struct tune *tune)
{
    struct result *result = tune->result;
    struct compared goal = confirmed(tune, tune->metric);
    const char *verdict = verdict_after(tune, &goal);
    bool is_taken = verdict && strcmp(verdict, "unchanged") != 0;
    bool has_ratio = is_taken && goal.metric;
    const struct candidate *chosen = is_taken ? tune->best : tune->own;
    uint64_t took = clock_ns(CLOCK_MONOTONIC) - tune->start;

    result->facts_are_main = true;
    result_fact(result, "verdict", string_value(verdict));
    result_fact(result, "command", string_value(line_of(chosen, shell_quoted)));
    result_fact(result, "metric", string_value(tune->metric));
    result_fact(result, "ratio", value_if(has_ratio, real_value(goal.ratio.estimate)));
    result_fact(result, "low", value_if(has_ratio, real_value(goal.ratio.low)));
    result_fact(result, "high", value_if(has_ratio, real_value(goal.ratio.high)));
    result_fact(result, "kl_mean", finite_value(chosen->kl));
    result_fact(result, "peak_bytes", finite_value(trial_median(chosen, METRIC_MEMORY)));
    result_fact(result, "pairs", uint_value(tune->confirming[0].count));
    result_fact(result, "runs", uint_value(tune->runs));
    result_fact(result, "duration_ns", uint_value(took));
    result_headline(
        result, format("tuned for %s", goal_words(tune)),
        format("%s in %s", show_plural(tune->runs, "run"), show_duration((double)took)));
    if (tune->traffic)
        traffic_describe(tune->traffic, result);
    add_changes(tune, is_taken);
    add_confirmation(tune);
    add_remarks(tune, &goal, is_taken);
    result->closing = closing_words(tune, &goal, verdict);
    result->command = is_taken ? line_of(chosen, quoted) : NULL;
    result_sort_findings(result);
}
