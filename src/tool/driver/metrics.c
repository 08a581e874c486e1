/* Reads a metric's name. */
#include "tool/driver/metrics.h"

#include <math.h>

#include "tool/base/units.h"

/* The first that matches counts. */
static const struct {
    const char *last_words;
    enum direction direction;
} endings[] = {
    {"per_s", HIGHER_IS_BETTER}, {"per_sec", HIGHER_IS_BETTER}, {"per_second", HIGHER_IS_BETTER},
    {"flops", HIGHER_IS_BETTER}, {"gflops", HIGHER_IS_BETTER},  {"throughput", HIGHER_IS_BETTER},
    {"tps", HIGHER_IS_BETTER},   {"ns", LOWER_IS_BETTER},       {"us", LOWER_IS_BETTER},
    {"ms", LOWER_IS_BETTER},     {"s", LOWER_IS_BETTER},        {"seconds", LOWER_IS_BETTER},
    {"time", LOWER_IS_BETTER},   {"latency", LOWER_IS_BETTER},  {"bytes", LOWER_IS_BETTER},
};

static bool ends_in_words(const char *metric, const char *last_words)
{
    size_t size = strlen(metric) - strlen(last_words);
    return ends_with(text_of(metric), last_words) && (size == 0 || strchr("._", metric[size - 1]));
}

enum direction metric_direction(const char *metric)
{
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        if (ends_in_words(metric, endings[i].last_words))
            return endings[i].direction;
    }
    return DIRECTION_UNKNOWN;
}

bool metric_is_speed(const char *metric)
{
    return metric_direction(metric) && !ends_in_words(metric, "bytes");
}

const char *metric_show(const char *metric, double value)
{
    return isnan(value)                     ? NULL
           : ends_in_words(metric, "ns")    ? show_duration(value)
           : ends_in_words(metric, "bytes") ? show_scaled(value, "B")
                                            : show_real(value);
}

bool metric_is(const char *metric, const char *figure)
{
    const char *dot = strrchr(metric, '.');
    return strcmp(dot ? dot + 1 : metric, figure) == 0;
}

json_t *metrics_of_run(struct ending ending, json_t *reported)
{
    json_t *metrics =
        json_pack("{s:I, s:I, s:I}", METRIC_WALL, (json_int_t)ending.wall_ns, METRIC_CPU,
                  (json_int_t)ending.cpu_ns, METRIC_MEMORY, (json_int_t)ending.peak_bytes);
    document_members (key, value, reported)
        json_object_set(metrics, json_object_get(metrics, key) ? format("reported.%s", key) : key,
                        value);
    return metrics;
}
