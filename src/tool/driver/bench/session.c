/* Runs one command of a comparison. */
#include "tool/driver/bench/session.h"

#include <unistd.h>

#include "tool/base/machine.h"

/* `what` begins the finding's message. */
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
    if (ending_is_good(*ending))
        return true;
    struct finding *finding = result_finding(
        bench->result, SEVERITY_ERROR, "run-failed",
        format("The %s %s %s", what, contender->label, ending_in_words(&spawn, *ending)),
        "A failed run is no sample, and the rest would be a biased choice. So there is no "
        "verdict.");
    finding_fact(finding, "command", string_value(contender->label));
    finding_fact(finding, "exit_code", value_if(!ending->start_error, int_value(ending->status)));
    finding_fact(finding, "timed_out", bool_value(ending->timed_out));
    return false;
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
    if (flags) {
        words_add(&spawn.words, own_path(), "record", "--quiet", "--lossless", "--wait", "0", "-o",
                  bench->trace);
        words_extend(&spawn.words, flags);
        words_add(&spawn.words, "--");
        unlink(bench->trace);
    }
    words_extend(&spawn.words, bench_words(bench, own->command).items);
    bool is_good = bench_run_helper(bench, own, "--prepare of", own->prepare) &&
                   run_words(bench, own, "command", spawn, ending);
    progress_advance(bench->progress, 1);
    return is_good;
}
