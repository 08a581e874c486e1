/* The layers view. */
#include "tool/analysis/node_totals.h"

struct layer {
    int64_t number;
    struct tally tally;
    const struct graph_node *slowest;
    uint64_t slowest_ns;
};

/* What belongs to no layer comes last. */
static int by_number(const void *a, const void *b)
{
    return ORDER((uint64_t)((const struct layer *)a)->number,
                 (uint64_t)((const struct layer *)b)->number);
}

static void add_phase(const struct analysis *analysis, const struct node_totals *totals,
                      enum phase phase, struct table *table)
{
    struct map keys = {0};
    VECTOR(struct layer) layers = {0};
    for (size_t i = 0; i < totals->by_node[phase].count; i++) {
        const struct tally *tally = &totals->by_node[phase].items[i].tally;
        const struct graph_node *node = &totals->trace->nodes.items[i];
        if (tally->count == 0)
            continue;
        struct layer *layer = vector_at(&layers, map_number_of(&keys, node->layer));
        layer->number = node->layer;
        tally_add(&layer->tally, tally);
        if (tally->ns >= layer->slowest_ns) {
            layer->slowest = node;
            layer->slowest_ns = tally->ns;
        }
    }
    vector_sort(&layers, by_number);
    vector_each (layer, &layers) {
        const struct tally *tally = &layer->tally;
        table_add(
            table, string_value(phase_name(phase)), count_value(layer->number),
            string_value(layer->number < 0 ? "outside" : format("%lld", (long long)layer->number)),
            uint_value(tally->count), uint_value(tally->ns), tally_share(analysis, tally, phase),
            tally_per_token(analysis, tally, phase), tally_flops(tally), tally_bytes(tally),
            string_value(op_label(layer->slowest)), tally_byte_rate(tally), tally_flop_rate(tally));
    }
}

static void *begin(const struct analysis *analysis)
{
    return node_totals_begin(analysis);
}

static void finish(const struct analysis *analysis, void *state)
{
    static const struct table_column columns[] = {
        {"phase", "phase"},
        {"layer"},
        {"name", "layer"},
        {"count"},
        {"total_ns", "total", UNIT_NS},
        {"share", "share", UNIT_BAR},
        {"per_token_ns", "per token", UNIT_NS},
        {"flops"},
        {"bytes"},
        {"slowest_op", "slowest op", UNIT_LABEL, true},
        {"bytes_per_s", "memory", UNIT_BYTE_RATE, true},
        {"flops_per_s", "compute", UNIT_FLOP_RATE, true},
        {0},
    };
    struct table *table =
        result_table(analysis->result, "layers", "layers, with their share of the phase", columns);
    table->rows_shown = analysis->query->top;
    for (int phase = PHASE_LIMIT; phase-- > 0;)
        add_phase(analysis, state, (enum phase)phase, table);
    if (table_rows(table) == 0)
        explain_empty(analysis, "operations", NO_OPS_HINT);
}

const struct view layers_view = {"layers", "time by layer", true, begin, finish};
