/* Runs the rounds. */
#include "tool/driver/bench/bench.h"

#include <math.h>
#include <unistd.h>

#include "tool/analysis/report/views.h"
#include "tool/base/files.h"
#include "tool/base/machine.h"
#include "tool/base/units.h"
#include "tool/doctor/program.h"
#include "tool/driver/bench/session.h"
#include "tool/driver/rows.h"

struct judged_metric parse_metric(const char *word)
{
    static const char *const short_names[][2] = {{"wall", METRIC_WALL},
                                                 {"cpu", METRIC_CPU},
                                                 {"memory", METRIC_MEMORY},
                                                 {"tokens", METRIC_TOKENS},
                                                 {"ttft", METRIC_TTFT}};
    enum direction given = ends_with(text_of(word), ":higher")  ? HIGHER_IS_BETTER
                           : ends_with(text_of(word), ":lower") ? LOWER_IS_BETTER
                                                                : DIRECTION_UNKNOWN;
    const char *name = given ? format("%.*s", (int)(strrchr(word, ':') - word), word) : word;
    for (size_t i = 0; i < COUNT_OF(short_names); i++)
        name = strcmp(name, short_names[i][0]) == 0 ? short_names[i][1] : name;
    /* With a direction, it is a figure that the program prints. */
    name = strcmp(word, "total") == 0 ? METRIC_TOTAL : name;
    if (!given && !metric_direction(name))
        fail("the name of the metric '%s' does not say which way is better\nAdd :higher or :lower "
             "to it. Sonde's own are wall, cpu, memory, tokens and ttft.",
             name);
    return (struct judged_metric){name, given ? given : metric_direction(name)};
}

struct reading {
    const struct bench *bench;
    struct ending ending;
};

/* The recorder's own time and memory are no part of the program's. */
static void take_from_trace(const char *path, json_t *metrics)
{
    static const char *const facts[][2] = {{METRIC_WALL, "duration_ns"},
                                           {METRIC_CPU, "cpu_ns"},
                                           {METRIC_MEMORY, "peak_resident_bytes"},
                                           {METRIC_TOKENS, "tokens_per_s"},
                                           {METRIC_TTFT, "ttft_ns"}};
    enum {
        OF_THE_PROCESS = 3
    };
    const struct result *result = analyze(path, &brief_view, &(struct query){0});
    for (size_t i = 0; i < COUNT_OF(facts); i++) {
        struct value value = result_get(result, facts[i][1]);
        if (value.type != VALUE_NULL &&
            (i < OF_THE_PROCESS || !json_object_get(metrics, facts[i][0])))
            member_set(metrics, facts[i][0], document_number(value_number(value)));
    }
}

static json_t *read_run(void *context)
{
    const struct reading *reading = context;
    struct rows rows = rows_new();
    if (!reading->bench->served)
        rows_read_output(&rows, reading->bench->out);
    json_t *metrics = metrics_of_run(reading->ending, rows_metrics(&rows));
    if (reading->bench->records_tokens)
        take_from_trace(reading->bench->trace, metrics);
    json_object_update(metrics, reading->bench->served);
    /* Braces in the output of a program that reports nothing are only text. */
    return json_pack("{s:o, s:I, s:O?}", "metrics", metrics, "bad_lines",
                     (json_int_t)(json_array_size(rows.rows) ? rows.error_count : 0), "bad_line",
                     json_array_get(rows.errors, 0));
}

static void keep_run(struct bench *bench, size_t contender, struct ending ending)
{
    struct failure failure;
    json_t *run = document_from_job(read_run, &(struct reading){bench, ending}, &failure);
    if (!run)
        fail("%s", failure.message);
    *vector_push(&bench->runs) =
        (struct timed_run){bench->rounds, contender, json_object_get(run, "metrics")};
    if (bench->bad_lines == 0)
        bench->bad_line = json_object_get(run, "bad_line");
    bench->bad_lines += (uint64_t)member_number(run, "bad_lines");
}

static bool run_rounds(struct bench *bench)
{
    static const char *const tokens_alone[] = {"--ops", "off", "--no-io", NULL};
    const struct bench_options *options = bench->options;
    size_t count = options->contenders.count;
    size_t *order = allocate(count, sizeof *order);
    for (uint64_t round = 0; round < options->warmup + options->runs; round++) {
        bool counts = round >= options->warmup;
        dice_shuffle(&bench->dice, order, count);
        for (size_t i = 0; i < count; i++) {
            struct ending ending = {0};
            if (!bench_run_once(bench, order[i], bench->records_tokens ? tokens_alone : NULL,
                                &ending))
                return false;
            if (counts)
                keep_run(bench, order[i], ending);
        }
        bench->rounds += counts;
    }
    return true;
}

/* After the set-ups, which may build them. */
static void find_servers(struct bench *bench)
{
    vector_each (contender, &bench->options->contenders) {
        words list = bench->options->without_shell ? bench_words(bench, contender->command)
                                                   : words_expand(contender->command);
        struct llama_command server = llama_command_of(&list);
        if (!spawn_interruption())
            llama_run_check(&server, bench->options->traffic);
        *vector_push(&bench->servers) = server;
    }
}

/* When asked to; and without a --metric, when every command is llama.cpp. */
static bool wants_tokens(const struct bench_options *options)
{
    vector_each (metric, &options->metrics) {
        if (strcmp(metric->name, METRIC_TOKENS) == 0 || strcmp(metric->name, METRIC_TTFT) == 0)
            return true;
    }
    vector_each (contender, &options->contenders) {
        words list = {0};
        if (options->metrics.count > 0 || !words_split(contender->command, &list))
            return false;
        struct program program = program_find(list.items[0]);
        program_look_inside(&program);
        if (!program.llama)
            return false;
    }
    return true;
}

static bool is_same(const char *a, const char *b)
{
    return text_equal(text_of(a), text_of(b));
}

/* Runs each different line once. `member` is its place in a contender. */
static bool run_helpers(struct bench *bench, const char *what, size_t member)
{
    struct map done = {0};
    vector_each (contender, &bench->options->contenders) {
        const char *line = *(const char *const *)((const char *)contender + member);
        size_t earlier = done.keys.count;
        if (map_number(&done, text_of(line)) == earlier &&
            !bench_run_helper(bench, contender, what, line))
            return false;
    }
    return true;
}

/* Under hyperfine, `--setup 'git checkout {rev}; make' ./program` works. Here it would compare the
 * last build with itself. */
static void refuse_overwritten_setups(const struct bench_options *options)
{
    vector_each (b, &options->contenders) {
        for (const struct contender *a = options->contenders.items; a < b; a++) {
            if (is_same(a->command, b->command) && is_same(a->prepare, b->prepare) &&
                !is_same(a->setup, b->setup))
                fail("%s and %s differ only in --setup, and all set-ups come before the first run\n"
                     "Build each in a folder of its own, and name that in the command.",
                     a->label, b->label);
        }
    }
}

struct result *bench(const struct bench_options *options)
{
    refuse_overwritten_setups(options);
    const char *scratch = folder_for_scratch();
    struct bench state = {options,
                          NEW(struct result),
                          {options->seed},
                          progress_begin(0),
                          format("%s/stdout", scratch),
                          format("%s/stderr", scratch),
                          format("%s/trace.sonde", scratch)};
    vector_each (contender, &options->contenders)
        bench_words(&state, contender->command);
    spawn_take_signals();

    bool is_whole = run_helpers(&state, "--setup of", offsetof(struct contender, setup));
    progress_clear(state.progress);
    uint64_t rounds = options->warmup + options->runs + (options->explains ? EXPLAINING_ROUNDS : 0);
    state.progress = progress_begin(rounds * options->contenders.count);
    if (is_whole && options->traffic)
        find_servers(&state);
    state.records_tokens = is_whole && (options->traffic || wants_tokens(options));
    is_whole = is_whole && run_rounds(&state);
    bench_conclude(&state, is_whole);
    if (is_whole && options->explains)
        bench_explain(&state);
    run_helpers(&state, "--cleanup of", offsetof(struct contender, cleanup));
    if (spawn_interruption())
        result_finding(state.result, SEVERITY_ERROR, "interrupted",
                       format("Interrupted after %s.", show_plural(state.rounds, "round")),
                       is_whole ? NULL : "Stopping early would bias a verdict, so there is none.");
    progress_clear(state.progress);
    result_sort_findings(state.result);
    return state.result;
}
