/* outside-graph: functions that take a good part of each token, as sampled stacks show. */
#include "tool/analysis/bottlenecks/bottlenecks.h"
#include "tool/analysis/stacks/functions.h"
#include "tool/base/units.h"

/* Beside a toy model all else is slow. A server's usual work takes 0.3 ms for a token. */
static const double LEAST_SHARE = 0.1;
static const double LEAST_TOKEN_NS = 1e6;

enum {
    LEAST_SAMPLES = 50,
    LEAST_TOKENS = 8,
    CALLERS_NAMED = 2
};

static void finish(const struct analysis *analysis, void *state)
{
    const struct stack_profile *profile = analysis->stacks;
    const struct phase_time *decode = &profile->phases[PHASE_DECODE];
    const struct phase_totals *passes = &analysis->overview->phases[PHASE_DECODE];
    double ns = (double)decode->ns;
    double elapsed = (double)decode->elapsed_ns;
    if (decode->samples < LEAST_SAMPLES || passes->batches < LEAST_TOKENS || elapsed == 0 ||
        !stack_profile_knows_graphs(analysis) || ns < LEAST_SHARE * elapsed ||
        ns < LEAST_TOKEN_NS * (double)passes->tokens)
        return;
    function_times times = stack_profile_functions(profile, PHASE_DECODE);
    const struct function_time *lead = stack_profile_lead(profile, PHASE_DECODE, &times);
    const char *name = stack_function_name(profile, lead->function);
    const char *callers = stack_profile_callers(profile, lead->hottest_frame, CALLERS_NAMED);
    struct finding *finding = bottleneck(
        analysis, "outside-graph", ns, elapsed,
        format("%s of decode is spent outside the graph: %s a token. %s of decode is in %s%s%s.",
               show_share(MIN(ns / elapsed, 1)), show_duration(ns / (double)passes->tokens),
               show_share(MIN((double)lead->total_ns / elapsed, 1)), name, callers ? " ← " : "",
               callers ?: ""),
        "Faster kernels cannot save that time. `--view stacks` lists the functions, and the HTML "
        "report has their flame graph.");
    finding_fact(finding, "function", string_value(name));
    finding_fact(finding, "function_share", ratio_value((double)lead->total_ns, elapsed));
}

const struct detector outside_detector = {NULL, finish};
