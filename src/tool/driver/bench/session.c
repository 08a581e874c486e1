/* Runs one command of a comparison. */
#include "tool/driver/bench/session.h"

/* `what` begins the message. */
static void report_failure(struct bench *bench, const struct contender *contender, const char *what,
                           const char *problem, struct ending ending)
{
    struct finding *finding = result_finding(
        bench->result, SEVERITY_ERROR, "run-failed",
        format("The %s %s %s", what, contender->label, problem),
        "A failed run is no sample, and the rest would be a biased choice. So there is no "
        "verdict.");
    finding_fact(finding, "command", string_value(contender->label));
    finding_fact(finding, "exit_code", value_if(!ending.start_error, int_value(ending.status)));
    finding_fact(finding, "timed_out", bool_value(ending.timed_out));
}

static bool run_words(struct bench *bench, const struct contender *contender, const char *what,
                      struct spawn spawn, struct ending *ending)
{
    spawn.err = bench->err;
    if (!spawn_interruption()) {
        progress_show(bench->progress, format("%s %s", what, contender->label));
        *ending = spawn_run(&spawn);
    }
    if (spawn_interruption())
        return false;
    if (!ending_is_good(*ending))
        report_failure(bench, contender, what, ending_in_words(&spawn, *ending), *ending);
    return ending_is_good(*ending);
}

static bool run_server(struct bench *bench, size_t contender, const char *const *flags,
                       struct ending *ending)
{
    const struct bench_options *options = bench->options;
    const struct contender *own = &options->contenders.items[contender];
    struct llama_run run = {&bench->servers.items[contender],
                            options->traffic,
                            options->traffic->answers,
                            flags,
                            bench->trace,
                            options->timeout_ns};
    if (!spawn_interruption()) {
        progress_show(bench->progress, format("server %s", own->label));
        llama_run(&run);
    }
    *ending = run.ending;
    bench->served = run.metrics;
    if (run.problem && !spawn_interruption())
        report_failure(bench, own, "server", run.problem, run.ending);
    return !run.problem && !spawn_interruption();
}

words bench_words(const struct bench *bench, const char *line)
{
    words list = {0};
    if (bench->options->without_shell && !words_split(line, &list))
        fail("cannot split into words: %s", line);
    return list.count ? list : words_for_shell(line);
}

bool bench_run_helper(struct bench *bench, const struct contender *contender, const char *what,
                      const char *line)
{
    return !line || run_words(bench, contender, what, (struct spawn){words_for_shell(line)},
                              &(struct ending){0});
}

bool bench_run_once(struct bench *bench, size_t contender, const char *const *flags,
                    struct ending *ending)
{
    const struct contender *own = &bench->options->contenders.items[contender];
    struct spawn spawn = {.out = bench->out, .timeout_ns = bench->options->timeout_ns};
    if (flags)
        spawn.words = words_for_recording(bench->trace, flags);
    words_extend(&spawn.words, bench_words(bench, own->command).items);
    bool is_good = bench_run_helper(bench, own, "--prepare of", own->prepare) &&
                   (bench->options->traffic ? run_server(bench, contender, flags, ending)
                                            : run_words(bench, own, "command", spawn, ending));
    progress_advance(bench->progress, 1);
    return is_good;
}
