/* The summary view: one screen that says where the time went. */
#include "tool/analysis/devices/devices.h"
#include "tool/analysis/devices/kernels.h"
#include "tool/analysis/graphs/graphs.h"
#include "tool/analysis/heap/totals.h"
#include "tool/analysis/io/totals.h"
#include "tool/analysis/operations/ops.h"
#include "tool/analysis/roofline/view.h"
#include "tool/analysis/spans/loops.h"
#include "tool/analysis/spans/spans.h"
#include "tool/base/units.h"

enum {
    ONLY_OPS_SHOWN = 8,
    MAIN_OPS_SHOWN = 5,
    OTHER_OPS_SHOWN = 3,
    KERNELS_SHOWN = 6,
    SPANS_SHOWN = 15
};

/* A phase with less of the time than this is not worth the lines. */
static const double MINOR_PHASE = 0.1;

struct summary {
    struct node_totals *nodes;
    struct span_totals *spans;
    struct loops *loops;
    struct kernel_totals *kernels;
    struct graphs *graphs;
};

static void *begin(const struct analysis *analysis)
{
    struct summary *summary = NEW(struct summary);
    summary->nodes = node_totals_begin(analysis);
    summary->spans = span_totals_begin(analysis);
    summary->loops = loops_begin(analysis);
    summary->kernels = kernel_totals_begin(analysis);
    summary->graphs = graphs_begin(analysis);
    return summary;
}

/* Of those that have operations. It goes by the clock, since they may explain little of a phase. */
static enum phase longest_phase(const struct analysis *analysis, const struct node_totals *nodes)
{
    enum phase longest = PHASE_OTHER;
    uint64_t longest_ns = 0;
    for (enum phase phase = 0; phase < PHASE_LIMIT; phase++) {
        uint64_t ns = overview_phase_ns(analysis->overview, phase);
        if (ns >= longest_ns && nodes->by_node[phase].count > 0) {
            longest = phase;
            longest_ns = ns;
        }
    }
    return longest;
}

static void add_digests(const struct analysis *analysis, const struct node_totals *nodes,
                        enum phase longest)
{
    double all_ns = 0;
    for (enum phase phase = 0; phase < PHASE_LIMIT; phase++)
        all_ns += (double)overview_phase_ns(analysis->overview, phase);
    VECTOR(enum phase) others = {0};
    for (enum phase phase = 0; phase < PHASE_LIMIT; phase++) {
        if (phase != longest && nodes->by_node[phase].count > 0 &&
            (double)overview_phase_ns(analysis->overview, phase) > all_ns * MINOR_PHASE)
            *vector_push(&others) = phase;
    }
    /* A device has headlines of its own. */
    bool has_room = others.count == 0 && !nodes->has_device_time;
    ops_digest(analysis, nodes, longest, has_room ? ONLY_OPS_SHOWN : MAIN_OPS_SHOWN);
    vector_each (phase, &others)
        ops_digest(analysis, nodes, *phase, OTHER_OPS_SHOWN);
}

static void finish(const struct analysis *analysis, void *state)
{
    struct summary *summary = state;
    struct result *result = analysis->result;
    result->facts_are_main = true;
    enum phase longest = longest_phase(analysis, summary->nodes);
    bool is_far_from_limit = add_nearness_to_limit(analysis, summary->nodes, longest);
    bool has_only_graphs = analysis->trace->models_run == 0 && summary->graphs->totals.count > 0;
    if (has_only_graphs)
        graphs_add_to_summary(summary->graphs);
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
        add_digests(analysis, summary->nodes, longest);
    }
    if (table_rows(ops) + table_rows(kernels) == 0 && (table_rows(spans) == 0 || !spans->title) &&
        query_filters(analysis->query))
        explain_empty(analysis, "operations or spans", NULL);
    const char *next = analysis->trace->faults.count           ? "steps"
                       : analysis->heap->was_recorded          ? "heap"
                       : result_get(result, "stack_samples").u ? "stacks"
                       : has_only_graphs                       ? "graphs"
                       : summary->nodes->has_device_time       ? "gpu"
                       : table_rows(kernels)                   ? "kernels"
                       : analysis->devices->were_seen          ? "devices"
                       : io && table_rows(io)                  ? "io"
                       : table_rows(phases)                    ? "loops"
                       : is_far_from_limit                     ? "roofline"
                       : analysis->overview->latency.count     ? "tokens"
                       : table_rows(ops)                       ? "ops"
                                                               : "spans";
    if (analysis->trace->events > 0)
        result->next =
            format("sonde report %s --view %s", shell_quoted(analysis->trace->path), next);
}

const struct view summary_view = {
    "summary", "speed, and the operations or spans that take the most time", true, begin, finish,
    true};
