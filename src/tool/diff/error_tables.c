/* The error by tensor, by layer and by position. */
#include <math.h>

#include "tool/dialect/tensor_names.h"
#include "tool/diff/comparison.h"

enum {
    LAYERS_SHOWN = 8,
    LAYERS_BEFORE_FAULT = 3,
    RANKED_SHOWN = 5,
    POSITIONS_SHOWN = 8,
    MAP_COLUMNS = 128
};

static void add_tensors(struct comparison *comparison, const struct errors *errors)
{
    static const struct table_column columns[] = {
        {"key"},   {"layer"}, {"a_tensor"},    {"b_tensor"},       {"op"},       {"rows"},
        {"error"}, {"gain"},  {"worst_error"}, {"worst_position"}, {"is_exact"}, {0}};
    struct table *table = result_table(comparison->result, "tensors", NULL, columns);
    vector_each (tensor, &errors->tensors)
        table_add(table, string_value(key_name(comparison->a->keys, tensor->key)),
                  count_value(tensor->a->layer), text_value(tensor->a->name),
                  text_value(tensor->b->name), text_value(tensor->b->op),
                  uint_value(tensor->counted), real_value(tensor->error),
                  real_value(exp(tensor->gain)), real_value(tensor->worst->error),
                  count_value(row_position(tensor->worst->a)),
                  bool_value(tensor->worst->a->values && tensor->worst->b->values));
}

/* Sketches are linear, so the change in their difference from one layer's output to the next is the
 * error of what that layer added to the stream. */
static struct value error_added(const struct shared_tensor *output,
                                const struct shared_tensor *input)
{
    double squares = 0;
    size_t count = 0;
    for (size_t i = 0, j = 0;
         input && !output->pairs->a->no_token && i < output->count && j < input->count; j++) {
        const struct pair *after = &output->pairs[i];
        const struct pair *before = &input->pairs[j];
        if (after->place != before->place)
            continue;
        i++;
        if (after->is_excused || after->a->count != before->a->count || !(after->a->l2 > 0) ||
            !isfinite(after->error))
            continue;
        squares += pow(sketch_distance(after, before) / after->a->l2, 2);
        count++;
    }
    return value_if(count > 0, real_value(sqrt(squares / (double)count)));
}

static struct table *add_layers(struct comparison *comparison, const struct errors *errors,
                                const char *key, const char *title)
{
    static const struct table_column columns[] = {
        {"layer", "layer"},
        {"error", "error of its output", UNIT_BAR},
        {"added", "added by it", UNIT_SHARE},
        {"worst_error", "largest", UNIT_SHARE, true},
        {"worst_tensor", "in", UNIT_LABEL, true},
        {0},
    };
    struct table *table = result_table(comparison->result, key, title, columns);
    const struct shared_tensor *input = first_with_tokens(errors);
    /* Neither the masks, which come in the midst of a layer, nor an encoder beside a language
     * model. */
    VECTOR(const struct shared_tensor *) all = {0};
    vector_each (tensor, &errors->tensors) {
        if (tensor->a->layer >= 0 && (!input || tensor->pairs->is_in_token_pass))
            *vector_push(&all) = tensor;
    }
    input = input && input->a->layer < 0 ? input : NULL;
    for (size_t end = 0; end < all.count;) {
        const struct shared_tensor *worst = all.items[end];
        for (; end < all.count && all.items[end]->a->layer == worst->a->layer; end++)
            worst = all.items[end]->error > worst->error ? all.items[end] : worst;
        const struct shared_tensor *output = all.items[end - 1];
        bool is_stream =
            strcmp(key_name(comparison->a->keys, output->key), NAME_OF_LAYER_OUTPUT) == 0;
        table_add(table, int_value(output->a->layer), real_value(output->error),
                  is_stream ? error_added(output, input) : NO_VALUE, real_value(worst->error),
                  text_value(worst->b->name));
        input = is_stream ? output : NULL;
    }
    return table;
}

/* Of the tensor where the runs diverge, or else of the last. */
static void add_positions(struct comparison *comparison, const struct shared_tensor *tensor)
{
    static const struct table_column columns[] = {
        {"request"}, {"position", "position"}, {"error", "error", UNIT_BAR}, {"tensor"}, {0}};
    bool has_tokens = !tensor->pairs->a->no_token;
    const char *title = comparison->verdict == VERDICT_IDENTICAL || !has_tokens
                            ? NULL
                            : format("error by position, in %s", tensor->b->name.bytes);
    struct table *table = result_table(comparison->result, "positions", title, columns);
    table->rows_shown = rows_to_show(comparison, POSITIONS_SHOWN);
    for (const struct pair *pair = tensor->pairs;
         has_tokens && pair < tensor->pairs + tensor->count; pair++)
        table_add(table, value_if(pair->a->request != NO_REQUEST, uint_value(pair->a->request)),
                  uint_value(pair->a->position), real_value(pair->error),
                  text_value(tensor->b->name));
}

/* The largest error in each layer, at each position or run of them. */
static void add_map(struct comparison *comparison, const struct errors *errors)
{
    static const struct table_column columns[] = {{"layer"}, {"column"}, {"request"}, {"position"},
                                                  {"error"}, {"tensor"}, {0}};
    struct table *table = result_figure(comparison->result, "error_map", columns);
    size_t width = errors->places / MAP_COLUMNS + 1;
    struct map cells = {0};
    vector_each (tensor, &errors->tensors) {
        for (const struct pair *pair = tensor->pairs;
             tensor->a->layer >= 0 && !tensor->pairs->a->no_token &&
             pair < tensor->pairs + tensor->count;
             pair++) {
            int64_t key[] = {tensor->a->layer, (int64_t)(pair->place / width)};
            const struct value own[] = {
                int_value(key[0]),
                int_value(key[1]),
                value_if(pair->a->request != NO_REQUEST, uint_value(pair->a->request)),
                uint_value(pair->a->position),
                real_value(pair->error),
                text_value(tensor->b->name)};
            size_t row = map_number_of(&cells, key);
            if (row == table_rows(table))
                table_add_cells(table, own, COUNT_OF(own));
            else if (pair->error > table_row(table, row)[4].real)
                memcpy(table_row(table, row), own, sizeof own);
        }
    }
}

void add_error_tables(struct comparison *comparison, const struct errors *errors,
                      const struct shared_tensor *faulty)
{
    add_tensors(comparison, errors);
    struct table *layers =
        add_layers(comparison, errors, "layers", errors->are_identical ? NULL : "error by layer");
    layers->rows_shown = rows_to_show(comparison, LAYERS_SHOWN);
    if (faulty && faulty->a->layer >= LAYERS_SHOWN - LAYERS_BEFORE_FAULT &&
        !comparison->options->top) {
        layers->title = NULL;
        struct table *around = result_table(
            comparison->result, NULL, "error by layer, from before the jump", layers->columns);
        around->rows_shown = LAYERS_SHOWN;
        for (size_t row = 0; row < table_rows(layers); row++) {
            if (table_row(layers, row)->i + LAYERS_BEFORE_FAULT >= faulty->a->layer)
                table_add_cells(around, table_row(layers, row), layers->width);
        }
    }
    if (rank_tensors(comparison, errors)) {
        struct table *ranked =
            add_layers(comparison, errors, "layers_ranked", "the layers that add the most error");
        table_sort(ranked, "added");
        ranked->rows_shown = rows_to_show(comparison, RANKED_SHOWN);
    }
    add_positions(comparison, faulty ? faulty : &errors->tensors.items[errors->tensors.count - 1]);
    add_map(comparison, errors);
}
