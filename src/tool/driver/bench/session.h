/* What the parts of `bench` share. */
#ifndef TOOL_DRIVER_BENCH_SESSION_H
#define TOOL_DRIVER_BENCH_SESSION_H

#include "core/random.h"
#include "tool/driver/bench/options.h"
#include "tool/driver/traffic/llama_run.h"
#include "tool/render/progress.h"

/* Pairs of traced runs under --explain. */
enum {
    EXPLAINING_ROUNDS = 5
};

struct timed_run {
    size_t round;
    size_t contender;
    json_t *metrics;
};

struct bench {
    const struct bench_options *options;
    struct result *result;
    struct dice dice;
    struct progress *progress;
    const char *out; /* of the last run */
    const char *err;
    const char *trace;
    bool records_tokens;
    VECTOR(struct llama_command) servers; /* under --traffic, by contender */
    json_t *served;                       /* what the clients of the last run saw */
    VECTOR(struct timed_run) runs;        /* in their order */
    uint64_t rounds;                      /* that were finished */
    json_t *bad_line;                     /* the first that a run printed */
    uint64_t bad_lines;
};

/* The words that a command line is started with. */
words bench_words(const struct bench *bench, const char *line);

/* Prepares and runs a contender, under `sonde record` with these flags unless they are NULL.
 * Returns false, after adding a finding, if it failed or was interrupted. */
bool bench_run_once(struct bench *bench, size_t contender, const char *const *flags,
                    struct ending *ending);

/* Runs a --setup, --prepare or --cleanup line, which may be NULL. Like hyperfine's, these have a
 * shell even under -N. The time limit is not for them. */
bool bench_run_helper(struct bench *bench, const struct contender *contender, const char *what,
                      const char *line);

/* Without `is_whole` there are no verdicts. */
void bench_conclude(struct bench *bench, bool is_whole);

void bench_explain(struct bench *bench);

#endif
