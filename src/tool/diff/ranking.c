/* Ranks the operations that read another type in B by the error that they add. */
#include <inttypes.h>
#include <math.h>

#include "tool/dialect/tensor_names.h"
#include "tool/diff/comparison.h"

enum {
    RANKED_SHOWN = 5
};

struct ranking {
    const struct run *a;
    const struct errors *errors;
    struct map places; /* A's graphs and orders */
    VECTOR(const struct shared_tensor *) at_place;
};

static void index_tensors(struct ranking *ranking)
{
    vector_each (tensor, &ranking->errors->tensors) {
        for (size_t i = 0; i < tensor->count; i++) {
            const struct row *row = tensor->pairs[i].a;
            const struct pass_graph *graph = i == 0 || tensor->pairs[i - 1].a->pass != row->pass
                                                 ? graph_of_row(ranking->a->rows, row)
                                                 : NULL;
            uint32_t place[] = {graph ? graph->number : 0, row->order};
            if (graph)
                *vector_at(&ranking->at_place, map_number_of(&ranking->places, place)) = tensor;
        }
    }
}

/* The largest of the compared tensors that it reads, directly or through others. It is 0 if it
 * reads only weights and tokens, and NaN if the trace does not say. */
static double error_of_inputs(const struct ranking *ranking, const struct shared_tensor *tensor)
{
    const struct pass_graph *graph = graph_of_row(ranking->a->rows, tensor->pairs->a);
    const struct placed_node *own = node_at(graph, tensor->pairs->a->order);
    if (!own || own->input_count == 0)
        return own && own->flags & INPUTS_ARE_ALL ? 0 : NAN;
    bool *is_read = places_of(ranking->errors, tensor);
    const struct placed_node *first = graph->nodes.items;
    bool *is_reached = allocate(graph->nodes.count, sizeof *is_reached);
    is_reached[own - first] = true;
    double largest = NAN;
    for (size_t at = (size_t)(own - first) + 1; at-- > 0;) {
        for (uint32_t i = 0; is_reached[at] && i < first[at].input_count; i++) {
            uint32_t place[] = {graph->number, first[at].inputs[i]};
            const struct placed_node *input = node_at(graph, place[1]);
            int64_t number =
                map_find(&ranking->places, (struct text){(const char *)place, sizeof place});
            if ((size_t)number < ranking->at_place.count)
                largest = fmax(largest, error_at(ranking->at_place.items[number], is_read));
            else if (input)
                is_reached[input - first] = true;
        }
    }
    release(is_reached);
    release(is_read);
    return largest;
}

/* Of one layer, or with UNKNOWN of all. Attention reads Q in f32 and its mask in f16, so any other
 * type is the cache's. */
static const char *cache_type(const struct run *run, int64_t layer)
{
    struct map types = {0};
    string_builder words = {0};
    for (enum phase phase = 0; phase < PHASE_LIMIT; phase++) {
        for (size_t i = 0; i < run->totals->by_node[phase].count; i++) {
            const struct graph_node *node = &run->trace->nodes.items[i];
            if ((layer != UNKNOWN && node->layer != layer) ||
                (run->is_one_of_several && node->model != run->model->id) || !attends(node))
                continue;
            const char *at = built(&run->totals->by_node[phase].items[i].inputs).bytes;
            for (; *at; at += strcspn(at, " "), at += *at == ' ') {
                struct text type = {at, strcspn(at, "[")};
                if (*at != 'f' && !map_holds(&types, type))
                    append_format(&words, "%s%.*s", map_number(&types, type) ? "+" : "",
                                  (int)type.size, at);
            }
        }
    }
    return words.count ? built(&words).bytes : "float";
}

bool rank_tensors(struct comparison *comparison, const struct errors *errors)
{
    static const struct table_column columns[] = {
        {"tensor"},
        {"layer"},
        {"reads", "reads"},
        {"a_type", "in A", UNIT_LABEL, true},
        {"b_type", "in B"},
        {"input_error", "error before", UNIT_SHARE, true},
        {"error", "after", UNIT_SHARE, true},
        {"added", "added", UNIT_BAR},
        {0},
    };
    struct ranking ranking = {comparison->a, errors};
    struct table *table = NULL;
    vector_each (tensor, &errors->tensors) {
        const char *reads = tensor->b->weight.bytes;
        const char *types[] = {tensor->a->weight_type.bytes, tensor->b->weight_type.bytes};
        if (ends_with(text_of(key_name(comparison->a->keys, tensor->key)), NAME_OF_ATTENTION)) {
            reads = format("the KV cache of layer %" PRId64, tensor->b->layer);
            types[0] = cache_type(comparison->a, tensor->a->layer);
            types[1] = cache_type(comparison->b, tensor->b->layer);
        }
        if (!types[0][0] || !types[1][0] || strcasecmp(types[0], types[1]) == 0)
            continue;
        if (!table) {
            table = result_table(comparison->result, "tensors_ranked",
                                 "the tensors that add the most error", columns);
            table->rows_shown = rows_to_show(comparison, RANKED_SHOWN);
            index_tensors(&ranking);
        }
        double before = error_of_inputs(&ranking, tensor);
        table_add(table, text_value(tensor->b->name), count_value(tensor->b->layer),
                  string_value(reads), string_value(types[0]), string_value(types[1]),
                  finite_value(before), real_value(tensor->error),
                  finite_value(tensor->error - before));
    }
    if (table)
        table_sort(table, "added");
    return table != NULL;
}
