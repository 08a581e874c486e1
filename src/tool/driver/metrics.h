/* What a run is measured by. A metric's name says its unit, and which way is better. */
#ifndef TOOL_DRIVER_METRICS_H
#define TOOL_DRIVER_METRICS_H

#include "tool/base/document.h"
#include "tool/driver/spawn.h"

#define METRIC_WALL "wall_ns"
#define METRIC_CPU "cpu_ns"
#define METRIC_MEMORY "peak_bytes"
#define METRIC_TOKENS "tokens_per_s"
#define METRIC_TTFT "ttft_ns"
#define METRIC_TOTAL "total_ns"
#define METRIC_THROUGHPUT "throughput"

enum direction {
    DIRECTION_UNKNOWN,
    LOWER_IS_BETTER,
    HIGHER_IS_BETTER
};

enum direction metric_direction(const char *metric);
bool metric_is_speed(const char *metric);
const char *metric_show(const char *metric, double value);

/* Whether it is `figure`, or NAME.`figure`. */
bool metric_is(const char *metric, const char *figure);

/* Sonde's own three, and then those that the program reported. */
json_t *metrics_of_run(struct ending ending, json_t *reported);

#endif
