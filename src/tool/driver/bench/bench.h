/* Compares commands. The unit is a fresh process, and each round runs every command once, in random
 * order. The number of rounds is fixed beforehand: stopping at the first verdict would make false
 * ones common. */
#ifndef TOOL_DRIVER_BENCH_BENCH_H
#define TOOL_DRIVER_BENCH_BENCH_H

#include "tool/driver/bench/options.h"

/* "tokens", "tg64.tokens_per_s", or with its direction, "score:higher". */
struct judged_metric parse_metric(const char *word);

/* Has the finding `no-metric` if nothing could be compared. */
struct result *bench(const struct bench_options *options);

#endif
