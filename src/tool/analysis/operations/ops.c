/* The ops view: time by operation and weight, and by single node. */
#include "tool/analysis/operations/ops.h"

#include "tool/base/units.h"
#include "tool/dialect/pytorch.h"

enum {
    NODES_SHOWN = 10
};

/* Below this, the reader will wonder where the rest went. */
static const double GOOD_COVERAGE = 0.97;

static int by_time(const void *a, const void *b)
{
    return ORDER(((const struct op_group *)b)->tally.ns, ((const struct op_group *)a)->tally.ns);
}

op_groups ops_by_group(const struct node_totals *totals, enum phase phase)
{
    struct map keys = {0};
    op_groups found = {0};
    for (size_t i = 0; i < totals->by_node[phase].count; i++) {
        const struct tally *tally = &totals->by_node[phase].items[i].tally;
        if (tally->count == 0)
            continue;
        const struct graph_node *node = &totals->trace->nodes.items[i];
        struct op_group *group = vector_at(&found, op_group_of(&keys, node, true));
        group->example = node;
        tally_add(&group->tally, tally);
    }
    vector_sort(&found, by_time);
    return found;
}

struct table *ops_table(const struct analysis *analysis, const struct node_totals *totals)
{
    static const struct table_column columns[] = {
        {"op", "op"},
        {"weight"},
        {"weight_label", "weight", UNIT_LABEL},
        {"backend", "backend", UNIT_LABEL},
        {"phase", "phase"},
        {"count", "count", UNIT_COUNT, true},
        {"total_ns", "total", UNIT_NS},
        {"share", "share", UNIT_BAR},
        {"per_token_ns", "per token", UNIT_NS},
        {"gpu_ns", "on device", UNIT_NS},
        {"flops"},
        {"bytes"},
        {"bytes_per_s", "memory", UNIT_BYTE_RATE, true},
        {"flops_per_s", "compute", UNIT_FLOP_RATE, true},
        {0},
    };
    struct table *table =
        result_table(analysis->result, "ops", "operations, with their share of the phase", columns);
    for (enum phase phase = PHASE_LIMIT; phase-- > 0;) {
        op_groups found = ops_by_group(totals, phase);
        vector_each (group, &found) {
            const struct tally *tally = &group->tally;
            table_add(table, text_value(group->example->op), label_value(group->example->role),
                      label_value(group->example->label), label_value(group->example->backend),
                      string_value(phase_name(phase)), uint_value(tally->count),
                      uint_value(tally->ns), tally_share(analysis, tally, phase),
                      tally_per_token(analysis, tally, phase), tally_device_time(tally),
                      tally_flops(tally), tally_bytes(tally), tally_own_byte_rate(tally),
                      tally_own_flop_rate(tally));
        }
    }
    return table;
}

/* The usual reasons why the operations leave much of a phase unexplained. */
static const char *rest_words(const struct overview *overview, const struct phase_totals *whole)
{
    bool is_torch = is_pytorch(trace_main_model(overview->trace)->about.runtime);
    uint64_t build_ns = whole->stage_ns[STAGE_BUILD];
    if (build_ns > 0)
        return format("; %s %s", is_torch ? "compiling" : "building graphs",
                      show_duration((double)build_ns));
    return is_torch ? "; the rest is Python or compiled code" : "";
}

static const char *digest_title(const struct overview *overview, enum phase phase)
{
    const struct phase_totals *whole = &overview->phases[phase];
    double coverage = (double)whole->node_ns / (double)MAX(phase_ns(whole), 1);
    return format("%s, %s%s, by operation (ops cover %s%s)", overview_phase_name(overview, phase),
                  overview_in_all(overview, phase).untimed_batches ? "a sample of " : "",
                  show_duration((double)phase_ns(whole)), show_share(coverage),
                  coverage < GOOD_COVERAGE ? rest_words(overview, whole) : "");
}

void ops_digest(const struct analysis *analysis, const struct node_totals *totals, enum phase phase,
                size_t rows)
{
    static const struct table_column columns[] = {
        {"op", "op"},
        {"weight", "weight", UNIT_LABEL},
        {"backend", "backend", UNIT_LABEL},
        {"share", "share", UNIT_BAR},
        {"per_token_ns", "per token", UNIT_NS},
        {"total_ns", "total", UNIT_NS},
        {"bytes_per_s", "memory", UNIT_BYTE_RATE, true},
        {"flops_per_s", "compute", UNIT_FLOP_RATE, true},
        {0},
    };
    op_groups found = ops_by_group(totals, phase);
    bool backends_differ = false;
    vector_each (group, &found)
        backends_differ |= !text_equal(group->example->backend, found.items[0].example->backend);
    struct table *table =
        result_table(analysis->result, NULL, digest_title(analysis->overview, phase), columns);
    table->rows_shown = query_rows(analysis->query, rows);
    vector_each (group, &found) {
        const struct tally *tally = &group->tally;
        table_add(table, text_value(group->example->op), label_value(group->example->label),
                  value_if(backends_differ, label_value(group->example->backend)),
                  tally_share(analysis, tally, phase),
                  value_if(phase == PHASE_DECODE, tally_per_token(analysis, tally, phase)),
                  value_if(phase != PHASE_DECODE, uint_value(tally->ns)),
                  tally_own_byte_rate(tally), tally_own_flop_rate(tally));
    }
}

static void add_nodes(const struct analysis *analysis, const struct node_totals *totals)
{
    static const struct table_column columns[] = {
        {"name", "node"},
        {"op", "op"},
        {"layer", "layer", UNIT_LABEL},
        {"weight"},
        {"weight_type"},
        {"backend"},
        {"phase", "phase"},
        {"count"},
        {"total_ns", "total", UNIT_NS},
        {"mean_ns", "mean", UNIT_NS},
        {"max_ns", "max", UNIT_NS, true},
        {"gpu_ns"},
        {"flops"},
        {"bytes"},
        {"output", "output", UNIT_LABEL, true},
        {"inputs", "inputs", UNIT_LABEL, true},
        {0},
    };
    struct table *table =
        result_table(analysis->result, "nodes", "single nodes, with their last shapes", columns);
    table->rows_shown = query_rows(analysis->query, NODES_SHOWN);
    for (enum phase phase = 0; phase < PHASE_LIMIT; phase++) {
        for (size_t i = 0; i < totals->by_node[phase].count; i++) {
            const struct node_total *total = &totals->by_node[phase].items[i];
            const struct graph_node *node = &totals->trace->nodes.items[i];
            const struct tally *tally = &total->tally;
            if (tally->count > 0)
                table_add(table, text_value(node->name), text_value(node->op),
                          count_value(node->layer), label_value(node->weight),
                          label_value(node->weight_type), label_value(node->backend),
                          string_value(phase_name(phase)), uint_value(tally->count),
                          uint_value(tally->ns), uint_value(tally->ns / tally->count),
                          value_if(!total->is_queued, uint_value(total->max_ns)),
                          tally_device_time(tally), tally_flops(tally), tally_bytes(tally),
                          label_value(built(&total->output)), label_value(built(&total->inputs)));
        }
    }
    table_sort(table, "total_ns");
}

static void *begin(const struct analysis *analysis)
{
    return node_totals_begin(analysis);
}

static void finish(const struct analysis *analysis, void *state)
{
    struct table *table = ops_table(analysis, state);
    table->rows_shown = analysis->query->top;
    add_nodes(analysis, state);
    if (table_rows(table) == 0)
        explain_empty(analysis, "operations", NO_OPS_HINT);
}

const struct view ops_view = {
    "ops", "time by operation and weight, and by node", true, begin, finish, true};
