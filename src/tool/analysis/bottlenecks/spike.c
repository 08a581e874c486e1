/* latency-spike: a token that took far longer than the others. */
#include "tool/analysis/bottlenecks/bottlenecks.h"
#include "tool/analysis/requests/slow_tokens.h"
#include "tool/base/units.h"

/* Any machine has shorter hiccups, and nobody notices them in streaming text. */
static const double LEAST_EXCESS_NS = 100e6;
static const double LEAST_FACTOR = 5;
enum {
    LEAST_TOKENS = 8
};

static void *begin(const struct analysis *analysis)
{
    return slow_tokens_begin(analysis);
}

static bool is_explained(const struct result *result)
{
    return result_finds(result, "paging") || result_finds(result, "throttled") ||
           result_finds(result, "oversubscribed") || result_finds(result, "mixed-contexts");
}

static void finish(const struct analysis *analysis, void *state)
{
    struct distribution *latency = &analysis->overview->latency;
    if (latency->count < LEAST_TOKENS || is_explained(analysis->result))
        return;
    struct slowest_token slowest = slow_tokens_slowest(state);
    double median = (double)distribution_percentile(latency, 50);
    double ns = (double)slowest.token.latency - median;
    if (ns < LEAST_EXCESS_NS || (double)slowest.token.latency < LEAST_FACTOR * median)
        return;
    struct finding *finding = bottleneck(
        analysis, "latency-spike", ns, (double)latency->sum,
        format(
            "Token %lld took %s, where the median is %s. That is %s of the time between tokens.%s",
            (long long)slowest.token.place.token, show_duration((double)slowest.token.latency),
            show_duration(median), show_share(ns / (double)latency->sum),
            slowest.cause ? format(" It was slowed most by %s.", slowest.cause) : ""),
        "`--view tokens` has the causes of the slowest. For another request's prompt, try a "
        "smaller "
        "--batch-size; for a single operation, look for what else took the CPU then.");
    finding_fact(finding, "token", count_value(slowest.token.place.token));
    finding_fact(finding, "latency_ns", int_value(slowest.token.latency));
    finding_fact(finding, "median_ns", uint_value((uint64_t)median));
    finding_fact(finding, "cause", string_value(slowest.cause));
}

const struct detector spike_detector = {begin, finish};
