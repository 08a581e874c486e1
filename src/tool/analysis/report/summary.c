/* The summary view: one screen that says where the time went. */
#include "tool/analysis/devices/devices.h"
#include "tool/analysis/devices/kernels.h"
#include "tool/analysis/heap/totals.h"
#include "tool/analysis/io/totals.h"
#include "tool/analysis/operations/ops.h"
#include "tool/analysis/spans/loops.h"
#include "tool/analysis/spans/spans.h"
#include "tool/base/units.h"

enum {
    ONLY_OPS_SHOWN = 10,
    MAIN_OPS_SHOWN = 6,
    OTHER_OPS_SHOWN = 3,
    KERNELS_SHOWN = 6,
    SPANS_SHOWN = 15
};

/* A phase with less of the time than this is not worth the lines. */
static const double MINOR_PHASE = 0.1;

/* Below this, the reader will wonder where the rest went. */
static const double GOOD_COVERAGE = 0.97;

struct summary {
    struct node_totals *nodes;
    struct span_totals *spans;
    struct loops *loops;
    struct kernel_totals *kernels;
};

static void *begin(const struct analysis *analysis)
{
    struct summary *summary = NEW(struct summary);
    summary->nodes = node_totals_begin(analysis);
    summary->spans = span_totals_begin(analysis);
    summary->loops = loops_begin(analysis);
    summary->kernels = kernel_totals_begin(analysis);
    return summary;
}

static const char *duration_part(const struct result *result, const char *label, const char *key)
{
    double ns = value_number(result_get(result, key));
    return ns > 0 ? format("%s %s", label, show_duration(ns)) : NULL;
}

static void add_asides(struct result *result)
{
    const char *warmup = duration_part(result, "warm-up", "warmup_ns");
    const char *dry_run = duration_part(result, "dry run", "dry_run_ns");
    const char *left_out = warmup && dry_run ? format("%s, %s", warmup, dry_run)
                           : warmup          ? warmup
                                             : dry_run;
    double coverage = value_number(result_get(result, "op_coverage"));
    result_headline(result, coverage > 0 ? format("ops cover %s", show_share(coverage)) : NULL,
                    coverage < GOOD_COVERAGE
                        ? duration_part(result, "building graphs", "graph_build_ns")
                        : NULL,
                    duration_part(result, "sampling", "sample_ns"),
                    left_out ? format("not counted: %s", left_out) : NULL);
}

static void add_digests(const struct analysis *analysis, const struct node_totals *nodes)
{
    const struct phase_totals *phases = analysis->overview->phases;
    enum phase largest = PHASE_OTHER;
    double all_ns = 0;
    for (enum phase phase = 0; phase < PHASE_LIMIT; phase++) {
        all_ns += (double)phases[phase].node_ns;
        if (phases[phase].node_ns >= phases[largest].node_ns && nodes->by_node[phase].count > 0)
            largest = phase;
    }
    bool is_alone = (double)phases[largest].node_ns >= all_ns * (1 - MINOR_PHASE);
    ops_digest(analysis, nodes, largest, is_alone ? ONLY_OPS_SHOWN : MAIN_OPS_SHOWN);
    for (enum phase phase = 0; phase < PHASE_LIMIT; phase++) {
        if (phase != largest && (double)phases[phase].node_ns > all_ns * MINOR_PHASE)
            ops_digest(analysis, nodes, phase, OTHER_OPS_SHOWN);
    }
}

static void finish(const struct analysis *analysis, void *state)
{
    struct summary *summary = state;
    struct result *result = analysis->result;
    result->facts_are_main = true;
    add_asides(result);
    struct table *ops = ops_table(analysis, summary->nodes);
    struct table *spans = spans_table(analysis, summary->spans);
    struct table *phases = phases_table(analysis, summary->loops);
    struct table *kernels = kernels_table(analysis, summary->kernels);
    kernels->rows_shown = query_rows(analysis->query, KERNELS_SHOWN);
    if (summary->nodes->has_device_time)
        kernels->title = NULL; /* the operations say more */
    bool has_only_io = !analysis->devices->were_seen &&
                       table_rows(ops) + table_rows(spans) + table_rows(phases) == 0;
    struct table *io = has_only_io ? io_table(analysis) : NULL;
    ops->title = NULL;
    spans->rows_shown = query_rows(analysis->query, SPANS_SHOWN);
    if (table_rows(ops) > 0 || analysis->query->layers.is_set) {
        spans->title = NULL;
        add_digests(analysis, summary->nodes);
    }
    if (table_rows(ops) + table_rows(kernels) == 0 && (table_rows(spans) == 0 || !spans->title) &&
        query_filters(analysis->query))
        explain_empty(analysis, "operations or spans", NULL);
    const char *next = analysis->trace->faults.count       ? "steps"
                       : analysis->heap->was_recorded      ? "heap"
                       : table_rows(kernels)               ? "kernels"
                       : analysis->devices->were_seen      ? "devices"
                       : io && table_rows(io)              ? "io"
                       : table_rows(phases)                ? "loops"
                       : analysis->overview->latency.count ? "tokens"
                       : table_rows(ops)                   ? "ops"
                                                           : "spans";
    if (analysis->trace->events > 0)
        result->next =
            format("sonde report %s --view %s", shell_quoted(analysis->trace->path), next);
}

const struct view summary_view = {
    "summary", "speed, and the operations or spans that take the most time", true, begin, finish,
    true};
