/* Decides which trials to run, and puts their outcomes into words. */
#include "tool/replay/replay.h"

#include <inttypes.h>
#include <stdio.h>
#include <strings.h>

#include "tool/base/units.h"
#include "tool/replay/installation.h"
#include "tool/replay/shrink.h"
#include "tool/replay/signatures.h"
#include "tool/replay/switches.h"
#include "tool/verify/case_file.h"

static const char *const verdicts[] = {[REPLAYED_UNCHECKED] = "unchecked",
                                       [REPLAYED_RIGHT] = "right",
                                       [REPLAYED_WRONG] = "wrong",
                                       [REPLAYED_CRASHED] = "crashed"};

static const struct table_column columns[] = {
    {"run", "run", UNIT_LABEL},
    {"backend", "backend", UNIT_LABEL},
    {"variable", "with", UNIT_LABEL},
    {"shapes", NULL, UNIT_LABEL},
    {"verdict", "verdict", UNIT_LABEL},
    {"share_of_allowed_error", "error / allowed", UNIT_PLAIN, true},
    {"time_ns", "time", UNIT_NS_PART},
    {"detail", NULL, UNIT_LABEL},
    {0},
};

struct replay {
    const struct replay_options *options;
    struct runner_settings settings;
    struct trial whole;
    struct result *result;
    struct table *runs;

    struct outcome first;
    const struct backend_facts *facts;
    const char *cpu_verdict; /* each of these is NULL unless it was found */
    const char *smallest_shapes;
    switches workarounds;
    size_t switches_tried;
    string_builder advice;
};

static const char *shapes_of(const struct op_case *op_case)
{
    return group_shapes(&op_case->graph, case_group(op_case));
}

static struct value words_value(const char *words)
{
    return label_value(text_copy(text_of(words)));
}

static struct value share_of(const struct outcome *outcome)
{
    return value_if(outcome->values > 0, finite_value(outcome->share_of_allowed));
}

static struct value time_of(const struct outcome *outcome)
{
    return value_if(outcome->timed_runs > 0, uint_value((uint64_t)outcome->time_ns));
}

/* In a process of its own. With a name, it gets a row. */
static struct outcome run_once(struct replay *replay, const char *name,
                               struct runner_settings settings, const struct trial *trial)
{
    struct runner *runner = runner_new(settings);
    struct outcome outcome = runner_try(runner, trial);
    runner_stop(runner);
    replay->facts = replay->facts ? replay->facts : runner_facts(runner);
    if (name)
        table_add(replay->runs, string_value(name), string_value(settings.backend),
                  string_value(settings.variable),
                  string_value(shapes_of(case_cut(settings.op_case, &trial->cut))),
                  string_value(verdicts[outcome.verdict]), share_of(&outcome), time_of(&outcome),
                  words_value(outcome.words));
    return outcome;
}

static void compare_with_cpu(struct replay *replay)
{
    struct runner_settings settings = replay->settings;
    if (strcasecmp(settings.backend, "CPU") == 0)
        return;
    settings.backend = "CPU";
    struct outcome outcome = run_once(replay, "case", settings, &replay->whole);
    replay->cpu_verdict = verdicts[outcome.verdict];
    if (outcome_fails(&outcome))
        append_format(&replay->advice,
                      "The CPU fails too, so this ggml may not know one of the op's parameters. ");
}

/* A switch has to be right twice, since a race may pass by chance. */
static void try_switches(struct replay *replay)
{
    switches all = switches_in(replay->facts->library);
    struct runner_settings settings = replay->settings;
    struct trial untimed = {replay->whole.cut};
    string_builder others = {0};
    vector_each (variable, &all) {
        settings.variable = *variable;
        if (run_once(replay, NULL, settings, &untimed).verdict != REPLAYED_RIGHT ||
            run_once(replay, "case", settings, &replay->whole).verdict != REPLAYED_RIGHT)
            continue;
        if (replay->workarounds.count > 0)
            append_format(&others, ", or %s", *variable);
        *vector_push(&replay->workarounds) = *variable;
    }
    replay->switches_tried = all.count;
    if (replay->workarounds.count > 0)
        append_format(&replay->advice, "To work around it, set %s%s. ",
                      replay->workarounds.items[0], built(&others).bytes);
    else
        append_format(
            &replay->advice,
            "No switch of this backend helps (%zu tried); try another backend, build or driver. ",
            all.count);
}

static void find_smallest(struct replay *replay)
{
    struct shrunk shrunk = shrink(replay->settings, &replay->first);
    struct trial trial = {shrunk.cut};
    struct outcome outcome = run_once(replay, "smallest", replay->settings, &trial);

    if (!fails_alike(&outcome, &replay->first)) {
        append_format(&replay->advice,
                      "A smaller part failed once, but not again in a new process. ");
        return;
    }
    replay->smallest_shapes = shapes_of(case_cut(replay->settings.op_case, &shrunk.cut));
    append_format(&replay->advice, "The smallest part that still fails, of %s tried%s, is %s. ",
                  show_count(shrunk.trials + 1), shrunk.is_finished ? "" : " within the --timeout",
                  replay->smallest_shapes);
    trial.save_path = replay->options->save_path;
    if (trial.save_path)
        outcome = run_once(replay, NULL, replay->settings, &trial);
    if (outcome.verdict == REPLAYED_UNCHECKED)
        fail("the smallest case was not saved: %s", outcome.words);
}

static void investigate(struct replay *replay)
{
    compare_with_cpu(replay);
    struct outcome again =
        run_once(replay, NULL, replay->settings, &(struct trial){replay->whole.cut});
    if (!fails_alike(&again, &replay->first)) {
        append_format(&replay->advice,
                      "A second run did not fail in that way, as with a race or bad memory. So no "
                      "workaround was sought, and no smaller case. ");
        return;
    }
    try_switches(replay);
    find_smallest(replay);
}

static void add_facts(const struct replay *replay, const char *op)
{
    const struct op_case *op_case = replay->settings.op_case;
    const struct outcome *first = &replay->first;
    const struct backend_facts *facts = replay->facts;
    const struct fact all[] = {
        {"verdict", string_value(verdicts[first->verdict])},
        {"op", string_value(op)},
        {"shapes", string_value(shapes_of(op_case))},
        {"recorded_backend", string_value(case_backend(op_case))},
        {"backend", words_value(facts->name)},
        {"device", words_value(facts->description)},
        {"buffer", words_value(first->buffer)},
        {"ggml", words_value(facts->ggml)},
        {"ggml_version", words_value(facts->version)},
        {"threads", value_if(facts->has_threads, int_value(replay->settings.threads))},
        {"verified_values", uint_value(first->values)},
        {"share_of_allowed_error", share_of(first)},
        {"pattern", words_value(first->pattern)},
        {"unwritten", value_if(first->verdict == REPLAYED_WRONG, bool_value(first->is_unwritten))},
        {"time_ns", time_of(first)},
        {"timed_runs", uint_value(first->timed_runs)},
        {"cpu_verdict", string_value(replay->cpu_verdict)},
        {"switches_tried", uint_value(replay->switches_tried)},
        {"workaround",
         string_value(replay->workarounds.count ? replay->workarounds.items[0] : NULL)},
        {"smallest_shapes", string_value(replay->smallest_shapes)},
        {"reveals", string_value(case_reveals(op_case))},
    };
    for (size_t i = 0; i < COUNT_OF(all); i++)
        result_fact(replay->result, all[i].key, all[i].value);
    result_headline(replay->result, verdicts[first->verdict], op, shapes_of(op_case),
                    format("recorded on %s", case_backend(op_case)));
    if (facts->name[0])
        result_headline(
            replay->result, format("on %s: %s", facts->name, facts->description),
            facts->has_threads ? show_plural((uint64_t)replay->settings.threads, "thread") : NULL,
            first->values ? format("%s checked", show_plural(first->values, "value")) : NULL);
    if (facts->name[0])
        result_headline(replay->result, facts->ggml, facts->version[0] ? facts->version : NULL);
    result_headline(replay->result, case_reveals(op_case));
}

static void add_finding(struct replay *replay, const char *op)
{
    const struct outcome *first = &replay->first;
    const char *backend = replay->settings.backend;
    if (replay->advice.count > 0)
        replay->advice.items[--replay->advice.count] = '\0';
    const char *hint = replay->advice.count ? replay->advice.items
                                            : "Without --quick, this also looks for a workaround.";
    struct compared_value worst = first->worst;
    struct finding *finding = NULL;
    if (first->verdict == REPLAYED_WRONG)
        finding = result_finding(
            replay->result, SEVERITY_ERROR, "wrong-op",
            format("%s on %s gives wrong values. %s In row %" PRId64 ", column %" PRId64
                   " is %s where %.6g ± %.2g is right.",
                   op, backend, first->words, worst.row, worst.column,
                   first->is_unwritten ? "still the NaN that it was filled with before the op ran,"
                                       : format("%.6g", worst.seen),
                   worst.expected, worst.allowed),
            hint);
    else if (first->verdict == REPLAYED_CRASHED)
        finding = result_finding(replay->result, SEVERITY_ERROR, "op-crashed",
                                 format("%s on %s %s.", op, backend, first->words), hint);
    else if (first->verdict == REPLAYED_UNCHECKED)
        finding = result_finding(replay->result, SEVERITY_WARNING, "not-replayed",
                                 format("There is no verdict: %s.", first->words),
                                 "--ggml names a shared build of ggml, or a program that links "
                                 "one, and --backend one of its backends.");
    if (finding)
        finding_fact(finding, "op", string_value(op));
}

struct result *replay(const struct replay_options *options)
{
    const struct op_case *op_case = case_read(options->path);
    const char *problem = case_misfit(op_case);
    if (problem)
        fail("%s cannot be replayed: %s", options->path, problem);
    struct replay *replay = NEW(struct replay);
    replay->options = options;
    replay->settings =
        (struct runner_settings){op_case, ggml_library_of(options->ggml, &problem),
                                 options->backend ? options->backend : case_backend(op_case),
                                 .threads = options->threads, .timeout_ns = options->timeout_ns};
    replay->whole = (struct trial){cut_of_all(&op_case->graph), !options->is_quick};
    replay->result = NEW(struct result);
    replay->runs = result_table(replay->result, "runs", "Runs", columns);
    if (problem) {
        replay->facts = NEW(struct backend_facts);
        snprintf(replay->first.words, sizeof replay->first.words, "%s", problem);
    } else {
        replay->first = run_once(replay, "case", replay->settings, &replay->whole);
    }
    if (outcome_fails(&replay->first) && !options->is_quick)
        investigate(replay);
    const char *op = group_ops(&op_case->graph, case_group(op_case));
    add_facts(replay, op);
    add_finding(replay, op);
    if (options->save_path)
        replay->result->closing = format(
            replay->smallest_shapes ? "The smallest case is in %s."
                                    : "No part failed for certain, so nothing was saved in %s.",
            options->save_path);
    else if (replay->first.verdict == REPLAYED_RIGHT && !options->is_quick)
        replay->result->closing =
            "The op is right here, by itself. If this is the ggml and the device that failed, the "
            "fault needs the rest of the graph or lies in a weight: record with --verify again.";
    return replay->result;
}
