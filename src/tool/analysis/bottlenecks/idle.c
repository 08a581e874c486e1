/* gpu-idle: the device has work to do, but spends most of its time waiting for the host. */
#include "tool/analysis/gpu/idle.h"
#include "tool/analysis/bottlenecks/bottlenecks.h"
#include "tool/analysis/devices/devices.h"
#include "tool/analysis/system/system.h"
#include "tool/base/units.h"

static const double LEAST_IDLE_SHARE = 0.5;

/* Less would be start-up. */
enum {
    LEAST_TOKENS = 4,
    LEAST_KERNELS = 16,
    LEAST_NS = 20000000
};

/* The work on the CPU that an earlier finding tells of. */
static double cpu_part_ns(const struct analysis *analysis)
{
    bool is_placed = result_finds(analysis->result, "partly-on-cpu");
    return MAX(bottleneck_ns(analysis, "cpu-fallback"),
               is_placed ? (double)idle_while_computing(analysis) : 0);
}

/* The time in which the host could not have given the device work, for a reason that is told. */
static double explained_ns(const struct analysis *analysis, enum activity activity)
{
    const struct off_cpu *off = &analysis->system->phases[activity].off_cpu;
    return (double)off_cpu_sum(off->left_out) + cpu_part_ns(analysis) +
           bottleneck_ns(analysis, "graph-recaptured");
}

static void report(const struct analysis *analysis, uint64_t busy_ns, uint64_t all_ns,
                   enum activity activity, const char *when)
{
    struct busy *busy = analysis->devices->busy;
    double idle_ns = (double)(all_ns - busy_ns) - explained_ns(analysis, activity);
    double whole_ns = (double)busy_ns + idle_ns;
    if (whole_ns < LEAST_NS || idle_ns < LEAST_IDLE_SHARE * whole_ns)
        return;
    struct idle_cause cause = activity == ACTIVITY_DECODE
                                  ? idle_main_cause(analysis, cpu_part_ns(analysis) > 0)
                                  : (struct idle_cause){0};
    if (cpu_part_ns(analysis) > 0)
        when = format("%s that the CPU's part leaves", when);
    struct finding *finding = bottleneck(
        analysis, "gpu-idle", idle_ns, whole_ns,
        format("The device was idle for %s of the %s %s%s. A typical kernel runs for %s, after "
               "a gap of %s.",
               show_share(idle_ns / whole_ns), show_duration(whole_ns), when,
               cause.doing ? format(", and for %s of that the host was %s",
                                    show_duration(MIN((double)cause.ns, idle_ns)), cause.doing)
                           : "",
               show_duration((double)distribution_percentile(&busy->kernels, 50)),
               show_duration((double)distribution_percentile(&busy->gaps, 50))),
        cause.doing == idle_cause_names[HOST_WAIT]
            ? "The work was handed over in time, so the gaps are the driver's or the device's. "
              "Fewer and larger kernels (fusion, batching) leave fewer of them."
            : "The host sets the pace, so faster kernels will not help. Launch fewer and larger "
              "ones (graphs, fusion, batching), wait less often, or move the CPU's part over.");
    finding_fact(finding, "host", string_value(cause.doing));
}

/* Without tokens, a few long pauses may be loading or compiling. So the usual gap must be long too,
 * and such gaps must add up. */
static bool has_long_gaps(struct busy *busy)
{
    uint64_t median = distribution_percentile(&busy->gaps, 50);
    return median > busy->kernels.sum / busy->kernels.count &&
           (double)median * (double)busy->gaps.count >= LEAST_NS;
}

static void finish(const struct analysis *analysis, void *state)
{
    struct busy *busy = analysis->devices->busy;
    /* The eval callback, which is Sonde's, has the host wait after each node. */
    if (busy->kernels.count < LEAST_KERNELS || busy->untimed_kernels > 0 || busy->gaps.count == 0 ||
        analysis->trace->dropped > 0 || analysis->trace->unexecuted > 0 ||
        analysis->devices->fidelity < SONDE_FIDELITY_FUNCTIONAL ||
        result_finds(analysis->result, "eval-callback") ||
        result_finds(analysis->result, "kernels-missing"))
        return;
    uint64_t tokens = 0;
    uint64_t busy_ns = 0;
    uint64_t all_ns = 0;
    vector_each (token, &busy->by_token) {
        if (token->phase != PHASE_DECODE || token->kernels == 0)
            continue;
        tokens++;
        busy_ns += token->time.busy_ns;
        all_ns += busy_token_ns(token);
    }
    if (tokens >= LEAST_TOKENS)
        report(analysis, MIN(busy_ns, all_ns), all_ns, ACTIVITY_DECODE, "in decode");
    else if (busy->by_token.count == 0 && has_long_gaps(busy))
        report(analysis, busy->all.busy_ns, coverage_ns(&busy->all), ACTIVITY_OTHER,
               "from its first work to its last");
}

const struct detector idle_detector = {NULL, finish};
