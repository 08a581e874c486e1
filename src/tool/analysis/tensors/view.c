/* The tensors view: the range of values by layer, against f16's limit. */
#include "tool/analysis/analysis.h"
#include "tool/tensors/origin.h"

enum {
    NODES_SHOWN = 10
};

struct span_of_values {
    uint32_t node; /* with the largest */
    int64_t position;
    uint64_t rows;
    uint64_t nans;
    uint64_t infs;
    double count;
    double min;
    double max;
    double sum;
    double squares;
};

struct tensors {
    const struct analysis *analysis;
    VECTOR(struct span_of_values) by_node;
};

static double largest_in(const struct span_of_values *values)
{
    return values->count > 0 ? fmax(fabs(values->min), fabs(values->max)) : NAN;
}

static void merge(struct span_of_values *sum, const struct span_of_values *part)
{
    if (part->count > 0 && !(largest_in(sum) >= largest_in(part))) {
        sum->node = part->node;
        sum->position = part->position;
    }
    if (part->count > 0) {
        sum->min = sum->count > 0 ? fmin(sum->min, part->min) : part->min;
        sum->max = sum->count > 0 ? fmax(sum->max, part->max) : part->max;
        sum->count += part->count;
        sum->sum += part->sum;
        sum->squares += part->squares;
    }
    sum->rows += part->rows;
    sum->nans += part->nans;
    sum->infs += part->infs;
}

static void on_values(void *state, const struct track *track, const struct event *event)
{
    struct tensors *tensors = state;
    const struct query *query = tensors->analysis->query;
    const struct values_event *row = &event->fields->values;
    if (event->kind != EVENT_VALUES || !query_selects(query, event->place) ||
        !range_holds(query->positions, position_of(row)) ||
        !range_holds(query->layers, tensors->analysis->trace->nodes.items[event->subject].layer))
        return;
    double finite = isnan(magnitude_of(row)) ? 0 : (double)row->count;
    for (size_t i = 0; finite > 0 && i < MIN(row->not_finite.count, 2); i++)
        finite -= (double)row->not_finite.items[i];
    double l2 = figure_of(row, FIGURE_L2);
    merge(vector_at(&tensors->by_node, event->subject),
          &(struct span_of_values){event->subject, position_of(row), 1, nans_in(row), infs_in(row),
                                   finite, figure_of(row, FIGURE_MIN), figure_of(row, FIGURE_MAX),
                                   finite * figure_of(row, FIGURE_MEAN), l2 * l2});
}

static void *begin(const struct analysis *analysis)
{
    struct tensors *tensors = NEW(struct tensors);
    tensors->analysis = analysis;
    if (analysis->query->phases)
        fail("--phase does not apply to the tensors view; try --positions");
    trace_observe(analysis->trace, (struct observer){tensors, .on_values = on_values});
    return tensors;
}

static void add_row(struct table *table, const struct graph_node *node,
                    const struct span_of_values *values)
{
    bool any = values->count > 0;
    double mean = values->sum / values->count;
    table_add(
        table, count_value(node->layer), text_value(node->name), text_value(node->op),
        value_if(any, count_value(values->position)), value_if(any, real_value(values->min)),
        value_if(any, real_value(values->max)), value_if(any, real_value(mean)),
        value_if(any, real_value(sqrt(fmax(values->squares / values->count - mean * mean, 0)))),
        value_if(any, real_value(largest_in(values))),
        value_if(any, real_value(largest_in(values) / F16_LIMIT)), uint_value(values->nans),
        uint_value(values->infs), uint_value(values->rows));
}

/* As unsigned, so that what is in no layer comes last. */
static int by_layer_number(const void *a, const void *b, void *context)
{
    const struct graph_node *nodes = context;
    return ORDER((uint64_t)nodes[((const struct span_of_values *)a)->node].layer,
                 (uint64_t)nodes[((const struct span_of_values *)b)->node].layer);
}

static void finish(const struct analysis *analysis, void *state)
{
    static const struct table_column columns[] = {
        {"layer", "layer", UNIT_LABEL},
        {"tensor", "largest in", UNIT_LABEL},
        {"op", "op", UNIT_LABEL, true},
        {"position", "position", UNIT_PLAIN, true},
        {"min", "min"},
        {"max", "max"},
        {"mean"},
        {"std", "std", UNIT_PLAIN, true},
        {"magnitude"},
        {"f16_share", "of f16's limit", UNIT_GAUGE},
        {"nan_count", "NaN", UNIT_TALLY},
        {"inf_count", "Inf", UNIT_TALLY},
        {"rows"},
        {0},
    };
    const struct tensors *tensors = state;
    const struct graph_node *nodes = analysis->trace->nodes.items;
    struct table *layers =
        result_table(analysis->result, "tensor_layers", "range by layer", columns);
    struct table *singles =
        result_table(analysis->result, "tensors", "the largest tensors", columns);
    layers->rows_shown = analysis->query->top;
    singles->rows_shown = query_rows(analysis->query, NODES_SHOWN);

    struct map keys = {0};
    VECTOR(struct span_of_values) by_layer = {0};
    for (size_t i = 0; i < tensors->by_node.count; i++) {
        const struct span_of_values *values = &tensors->by_node.items[i];
        if (values->rows == 0)
            continue;
        add_row(singles, &nodes[i], values);
        struct span_of_values *layer = vector_at(&by_layer, map_number_of(&keys, nodes[i].layer));
        layer->node = layer->rows ? layer->node : (uint32_t)i;
        merge(layer, values);
    }
    if (by_layer.count > 0)
        qsort_r(by_layer.items, by_layer.count, sizeof *by_layer.items, by_layer_number,
                (void *)nodes);
    vector_each (layer, &by_layer)
        add_row(layers, &nodes[layer->node], layer);
    table_sort(singles, "magnitude");
    if (by_layer.count == 0)
        explain_empty(analysis, "tensors", "Record with --tensors, or more cheaply with --watch.");
}

const struct view tensors_view = {
    "tensors", "each layer's smallest and largest values (record --tensors)", true, begin, finish,
    true};
