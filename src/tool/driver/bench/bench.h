/* Compares commands. The unit is a fresh process, and each round runs every command once, in random
 * order. The number of rounds is fixed beforehand: stopping at the first verdict would make false
 * ones common. */
#ifndef TOOL_DRIVER_BENCH_BENCH_H
#define TOOL_DRIVER_BENCH_BENCH_H

#include "tool/driver/tables.h"

struct contender {
    const char *label; /* "A" */
    const char *command;
    const char *name; /* these may be NULL */
    const char *setup;
    const char *prepare;
    const char *cleanup;
};

struct judged_metric {
    const char *name;
    enum direction direction;
};

struct bench_request {
    VECTOR(struct contender) contenders;
    VECTOR(struct judged_metric) metrics; /* none, for wall time */
    uint64_t runs;
    uint64_t warmup;
    uint64_t timeout_ns;
    uint64_t seed;
    double margin;
    bool without_shell;
    bool explains;
};

/* "tokens", "tg64.tokens_per_s", or with its direction, "score:higher". */
struct judged_metric parse_metric(const char *word);

/* Has the finding `no-metric` if nothing could be compared. */
struct result *bench(const struct bench_request *request);

#endif
