/* The fact `tied_share`, and the finding on kernels of ggml's graphs that have no op. */
#include "tool/analysis/devices/ties.h"

#include "tool/base/units.h"
#include "tool/symbols/demangle.h"

/* Below this, the ops' times are too low by enough to mislead. */
static const double GOOD_SHARE = 0.98;

struct kernel_ties {
    const struct query *query;
    uint64_t all_ns; /* of the kernels that a split launched */
    uint64_t tied_ns;
    uint64_t tied;
    uint64_t untied;
    uint64_t misfits;
    struct execution first_misfit;
};

static void on_execution(void *state, const struct execution *execution)
{
    struct kernel_ties *ties = state;
    const struct launch *launch = &execution->launch;
    if (execution->kind != EVENT_KERNEL_EXECUTION || execution->duration < 0 ||
        !launch->is_in_split || !query_covers(ties->query, launch->place))
        return;
    ties->all_ns += (uint64_t)execution->duration;
    ties->tied_ns += launch->node ? (uint64_t)execution->duration : 0;
    *(launch->node ? &ties->tied : &ties->untied) += 1;
    if (execution->misfit_node && ties->misfits++ == 0)
        ties->first_misfit = *execution;
}

struct kernel_ties *kernel_ties_begin(const struct analysis *analysis)
{
    struct kernel_ties *ties = NEW(struct kernel_ties);
    ties->query = analysis->query;
    trace_observe(analysis->trace, (struct observer){ties, .on_execution = on_execution});
    return ties;
}

static const char *misfit_words(const struct trace *trace, const struct kernel_ties *ties)
{
    const struct execution *first = &ties->first_misfit;
    return format(" %s of them seemed to come from an op that their name does not fit, as %s did "
                  "from %s, so other kernels may have the wrong op too.",
                  show_count(ties->misfits), function_name(trace_name(trace, first->name).bytes),
                  trace->nodes.items[first->misfit_node].op.bytes);
}

void kernel_ties_finish(const struct analysis *analysis, const struct kernel_ties *ties)
{
    struct value share = ratio_value((double)ties->tied_ns, (double)ties->all_ns);
    result_fact(analysis->result, "tied_share", share);
    /* Of a backend that cannot be followed at all, the probe has told. */
    if (ties->untied == 0 || ties->tied + ties->misfits == 0)
        return;
    double untied_share = 1 - (double)ties->tied_ns / (double)MAX(ties->all_ns, 1);
    struct finding *finding = result_finding(
        analysis->result,
        ties->misfits > 0 || untied_share > 1 - GOOD_SHARE ? SEVERITY_WARNING : SEVERITY_NOTE,
        "untied-kernels",
        format("%s of ggml's, with %s of the kernels' time, could not be tied to an op, and no "
               "op's time includes them.%s",
               show_plural(ties->untied, "kernel"), show_share(untied_share),
               ties->misfits > 0 ? misfit_words(analysis->trace, ties) : ""),
        "`--view kernels` lists them. Record with GGML_CUDA_DISABLE_GRAPHS=1, or else with "
        "`--ops callback`, which waits for each op.");
    finding_fact(finding, "count", uint_value(ties->untied));
}
