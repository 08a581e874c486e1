/* gpu-idle: the device has work to do, but spends most of its time waiting for the host. */
#include "tool/analysis/bottlenecks/bottlenecks.h"
#include "tool/analysis/devices/devices.h"
#include "tool/base/units.h"

static const double LEAST_IDLE_SHARE = 0.5;

/* Less would be start-up. */
enum {
    LEAST_TOKENS = 4,
    LEAST_KERNELS = 16,
    LEAST_NS = 20000000
};

static void report(const struct analysis *analysis, uint64_t busy_ns, uint64_t all_ns,
                   const char *when)
{
    struct busy *busy = analysis->devices->busy;
    double idle_ns = (double)(all_ns - busy_ns);
    if (all_ns < LEAST_NS || idle_ns < LEAST_IDLE_SHARE * (double)all_ns)
        return;
    bottleneck(
        analysis, "gpu-idle", idle_ns, (double)all_ns,
        format("The device was idle for %s of the %s %s. A typical kernel runs for %s, after "
               "a gap of %s.",
               show_share(idle_ns / (double)all_ns), show_duration((double)all_ns), when,
               show_duration((double)distribution_percentile(&busy->kernels, 50)),
               show_duration((double)distribution_percentile(&busy->gaps, 50))),
        "The host sets the pace, so faster kernels will not help. Launch fewer and larger "
        "ones (graphs, fusion, batching), wait less often, or move the CPU's part over.");
}

static void finish(const struct analysis *analysis, void *state)
{
    struct busy *busy = analysis->devices->busy;
    if (busy->kernels.count < LEAST_KERNELS || busy->untimed_kernels > 0 || busy->gaps.count == 0 ||
        analysis->trace->dropped > 0 || analysis->trace->unexecuted > 0 ||
        analysis->devices->fidelity < SONDE_FIDELITY_FUNCTIONAL ||
        result_finds(analysis->result, "cpu-fallback") ||
        result_finds(analysis->result, "eval-callback"))
        return;
    uint64_t tokens = 0;
    uint64_t busy_ns = 0;
    uint64_t all_ns = 0;
    vector_each (token, &busy->by_token) {
        if (token->phase != PHASE_DECODE || token->kernels == 0)
            continue;
        tokens++;
        busy_ns += token->time.busy_ns;
        all_ns += coverage_ns(&token->time);
    }
    if (tokens >= LEAST_TOKENS)
        report(analysis, MIN(busy_ns, all_ns), all_ns, "in decode");
    /* Without tokens, a few long pauses may be loading: the usual gap must be long too. */
    else if (busy->by_token.count == 0 &&
             distribution_percentile(&busy->gaps, 50) > busy->kernels.sum / busy->kernels.count)
        report(analysis, busy->all.busy_ns, coverage_ns(&busy->all),
               "from its first work to its last");
}

const struct detector idle_detector = {NULL, finish};
