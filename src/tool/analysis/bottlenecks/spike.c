/* latency-spike: a token that took far longer than the others. */
#include "tool/analysis/bottlenecks/bottlenecks.h"
#include "tool/analysis/hangs/hangs.h"
#include "tool/analysis/requests/slow_tokens.h"
#include "tool/base/units.h"

/* Any machine has shorter hiccups, and nobody notices them in streaming text. */
static const double LEAST_EXCESS_NS = 100e6;
static const double LEAST_FACTOR = 5;
enum {
    LEAST_TOKENS = 8
};

static const char *const wait_hints[WAIT_LIMIT] = {
    [OFF_CPU_STOPPED] = "Ctrl-Z, SIGSTOP and debuggers do that. For true speeds, record a run that "
                        "is not stopped.",
    [OFF_CPU_RECORDER] =
        "Sonde's buffer was full. Record with a larger --buffer, to a faster disk, "
        "or without --lossless.",
    [OFF_CPU_QUEUED] = "Look for what else took the CPU then, or for a cgroup's quota.",
    [OFF_CPU_DISK] = "`--view system` lists the weights that were paged in.",
    [OFF_CPU_BLOCKED] = "The whole process slept, and Sonde did not see why. Look for a paused "
                        "container, a lock, slow I/O or a device.",
    [WAIT_AT_BARRIER] = "Look for what else took that worker's CPU then.",
};

static void *begin(const struct analysis *analysis)
{
    return slow_tokens_begin(analysis, true);
}

static bool is_spike(const struct token *token, double median)
{
    return (double)token->latency >= MAX(median + LEAST_EXCESS_NS, LEAST_FACTOR * median);
}

/* "token 12 by sampling; token 80 by waiting for a CPU", or NULL. */
static const char *other_spikes(const slowest_tokens *slowest, double median)
{
    struct map causes = {0};
    string_builder text = {0};
    vector_each (other, slowest) {
        size_t known = causes.keys.count;
        if (!other->cause || !is_spike(&other->token, median))
            continue;
        if (map_number(&causes, text_of(other->cause)) == known && other != slowest->items)
            append_format(&text, "%stoken %lld (%s) by %s", text.count ? "; " : "",
                          (long long)other->token.place.token,
                          show_duration((double)other->token.latency), other->cause);
    }
    return text.count ? text.items : NULL;
}

/* Without those that mostly hung, which have a finding of their own. */
static slowest_tokens unexplained(const struct analysis *analysis, slowest_tokens all)
{
    size_t kept = 0;
    vector_each (each, &all) {
        const struct token *token = &each->token;
        uint64_t ns = MIN((uint64_t)token->latency, token->time);
        if (hangs_overlap(analysis->hangs, token->process, token->time - ns, token->time) <= ns / 2)
            all.items[kept++] = *each;
    }
    all.count = kept;
    return all;
}

static void finish(const struct analysis *analysis, void *state)
{
    /* The tokens of two engines that name no model have no common median. */
    struct distribution *latency = slow_tokens_latencies(state);
    if (latency->count < LEAST_TOKENS || result_finds(analysis->result, "old-trace"))
        return;
    slowest_tokens all = unexplained(analysis, slow_tokens_slowest(state));
    double median = (double)distribution_percentile(latency, 50);
    if (all.count == 0 || !is_spike(&all.items->token, median))
        return;
    const struct slowest_token *slowest = all.items;
    const char *others = other_spikes(&all, median);
    double ns = (double)slowest->token.latency - median;
    struct finding *finding = bottleneck(
        analysis, "latency-spike", ns, (double)latency->sum,
        format("Token %lld took %s, where the median is %s. That is %s of the time between "
               "tokens.%s%s",
               (long long)slowest->token.place.token, show_duration((double)slowest->token.latency),
               show_duration(median), show_share(ns / (double)latency->sum),
               slowest->cause ? format(" It was slowed most by %s.", slowest->cause) : "",
               others ? format(" Also slowed: %s.", others) : ""),
        slowest->wait < WAIT_LIMIT && wait_hints[slowest->wait] ? wait_hints[slowest->wait]
        : slowest->is_between_calls && !result_get(analysis->result, "stack_samples").type
            ? "Record with --stacks, which names the function. `--view tokens` has the causes of "
              "the slowest."
            : "`--view tokens` has the causes of the slowest.");
    finding_fact(finding, "token", count_value(slowest->token.place.token));
    finding_fact(finding, "latency_ns", int_value(slowest->token.latency));
    finding_fact(finding, "median_ns", uint_value((uint64_t)median));
    finding_fact(finding, "cause", string_value(slowest->cause));
    finding_fact(finding, "other_spikes", string_value(others));
}

const struct detector spike_detector = {begin, finish, .is_of_one_model = true};
