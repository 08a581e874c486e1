/* Measures how far apart two runs' rows are. */
#include "tool/diff/errors.h"

#include <math.h>

#include "tool/dialect/tensor_names.h"
#include "tool/diff/line_up.h"

/* A row that happens to be tiny has a large relative error that means nothing. So each counts as at
 * least this share of its tensor's usual size. */
static const double LEAST_SIZE = 0.25;

static double difference_at(const struct pair *pair, int i)
{
    return (double)pair->b->sketch[i] * pair->b->unit - (double)pair->a->sketch[i] * pair->a->unit;
}

double sketch_distance(const struct pair *pair, const struct pair *minus)
{
    double squares = 0;
    for (int i = 0; i < SKETCH_SIZE; i++)
        squares += pow(difference_at(pair, i) - (minus ? difference_at(minus, i) : 0), 2);
    return sqrt(squares);
}

/* The checksum is a sum, in which two changed signs cancel. */
static bool are_equal(const struct row *a, const struct row *b)
{
    return a->checksum == b->checksum &&
           (!a->has_sketch || !b->has_sketch ||
            (a->unit == b->unit && memcmp(a->sketch, b->sketch, sizeof a->sketch) == 0));
}

static double distance_of(const struct pair *pair)
{
    const struct row *a = pair->a;
    const struct row *b = pair->b;
    if (are_equal(a, b) || (!a->is_finite && !b->is_finite))
        return 0;
    if (!a->is_finite || !b->is_finite)
        return INFINITY;
    /* The sketches give an estimate, and the sizes a lower bound. */
    if (!a->values || !b->values)
        return fmax(a->has_sketch && b->has_sketch ? sketch_distance(pair, NULL) : 0,
                    fabs((double)a->l2 - b->l2));
    double squares = 0;
    for (uint32_t i = 0; i < a->count; i++)
        squares += a->values[i] == b->values[i] ? 0 : pow((double)a->values[i] - b->values[i], 2);
    return isnan(squares) ? INFINITY : sqrt(squares);
}

/* Sizes alone would pass for agreement, and the scores of attention differ in width by design. */
static bool can_compare(const struct row *a, const struct row *b)
{
    return a->count == b->count &&
           ((a->has_sketch && b->has_sketch) || a->is_finite != b->is_finite ||
            (a->is_finite && a->checksum == b->checksum) || (isinf(a->l2) != isinf(b->l2)));
}

static bool ranks_among(const struct routing *routing, size_t count, int64_t expert)
{
    for (size_t i = 0; i < MIN(count, routing->count); i++) {
        if (routing->experts[i] == expert)
            return true;
    }
    return false;
}

/* From a node on: the rest of its layer at one position, or all that it can reach. */
struct excuse {
    uint64_t match;
    uint32_t position;
    int64_t layer;
    uint32_t order;
    bool reaches_on;
};

typedef VECTOR(struct excuse) excuses;

static void compare_routings(const struct run *run, const struct lined_up *rows,
                             struct errors *errors, excuses *found)
{
    const struct row *a = rows->a;
    const struct row *b = rows->b;
    const struct routing *left = a->routing;
    struct flip *flip = &errors->flip;
    size_t chosen = MIN(MIN(flip->chosen, left->count), b->routing->count);
    bool same_set = true;
    for (size_t i = 0; i < chosen; i++)
        same_set &= ranks_among(b->routing, chosen, left->experts[i]);
    if (memcmp(left->experts, b->routing->experts, chosen * sizeof *left->experts) == 0)
        return;
    *vector_push(found) = (struct excuse){rows->address.first, a->position,
                                          node_of_row(run, a)->layer, a->order, !same_set};
    flip->count += !same_set;
    if (!same_set && (!flip->a || a->position < flip->a->position ||
                      (a->position == flip->a->position && a->order < flip->a->order))) {
        flip->a = a;
        flip->b = b;
    }
}

/* The same experts in another order give the same sum, but not the same terms. */
static bool is_excused(const struct run *run, const struct lined_up *rows, const excuses *all)
{
    const struct graph_node *node = node_of_row(run, rows->a);
    uint32_t position = rows->a->position;
    vector_each (excuse, all) {
        bool is_later = node->layer == excuse->layer || node->layer < 0
                            ? rows->a->order > excuse->order
                            : node->layer > excuse->layer;
        if (is_later && rows->address.kind == IN_TOKEN_PASS)
            return true; /* it may hold something of any token */
        if (rows->address.kind != AT_TOKEN || excuse->match != rows->address.first || !is_later ||
            position < excuse->position)
            continue;
        if (excuse->reaches_on ? position == excuse->position || node->layer != excuse->layer
                               : position == excuse->position && node->layer == excuse->layer &&
                                     !is_layer_output(node->name.bytes))
            return true;
    }
    return false;
}

static size_t experts_per_token(const struct run *run)
{
    setting_list own = trace_settings(run->trace, run->model);
    vector_each (setting, &own) {
        if (counts_experts_used(setting->name))
            return MAX(strtoul(setting->value.bytes, NULL, 10), 1);
    }
    return 1;
}

static void measure_tensor(struct shared_tensor *tensor, struct pair *pairs)
{
    double log_sizes = 0;
    size_t sized = 0;
    for (struct pair *pair = pairs; pair < pairs + tensor->count; pair++) {
        bool has_size = pair->a->l2 > 0 && isfinite(pair->a->l2);
        log_sizes += has_size ? logf(pair->a->l2) : 0;
        sized += has_size;
    }
    double least = sized ? LEAST_SIZE * exp(log_sizes / (double)sized) : 0;
    double squares = 0;
    double gain_squares = 0;
    for (struct pair *pair = pairs; pair < pairs + tensor->count; pair++) {
        double distance = distance_of(pair);
        double size = fmax(pair->a->l2, least);
        pair->error = (float)(distance == 0 || isinf(distance) ? distance
                              : size > 0                       ? distance / size
                                                               : 1);
        double gain = log((double)pair->b->l2 / pair->a->l2);
        pair->gain = isfinite(gain) ? (float)gain : 0;
        if (pair->is_excused)
            continue;
        tensor->counted++;
        squares += (double)pair->error * pair->error;
        tensor->gain += pair->gain;
        gain_squares += (double)pair->gain * pair->gain;
        tensor->worst = !tensor->worst || pair->error > tensor->worst->error ? pair : tensor->worst;
    }
    double count = (double)MAX(tensor->counted, 1);
    tensor->error = sqrt(squares / count);
    tensor->gain /= count;
    tensor->gain_spread = sqrt(fmax(gain_squares / count - tensor->gain * tensor->gain, 0));
}

static int by_graph_order(const void *a, const void *b)
{
    const struct shared_tensor *left = a;
    const struct shared_tensor *right = b;
    int orders[] = {ORDER(left->turn, right->turn),
                    ORDER(left->pairs->a->order, right->pairs->a->order)};
    return first_order(orders, COUNT_OF(orders));
}

static bool is_same_tensor(const struct pair *left, const struct pair *right)
{
    return left->a->key == right->a->key && left->a->no_token == right->a->no_token &&
           left->is_in_token_pass == right->is_in_token_pass;
}

/* The passes over tokens take one turn together, at the time of their last. So an encoder comes
 * before the model that it feeds, even after some text. */
static void group_pairs(const struct run *a, const struct run *b, const struct map *gaps,
                        struct errors *errors)
{
    uint64_t last_token_pass = 0;
    vector_each (pair, &errors->pairs)
        last_token_pass = MAX(last_token_pass, pair->is_in_token_pass ? pair->a->pass : 0);
    for (size_t start = 0, end = 0; start < errors->pairs.count; start = end) {
        struct pair *first = &errors->pairs.items[start];
        while (end < errors->pairs.count && is_same_tensor(&errors->pairs.items[end], first))
            end++;
        struct shared_tensor tensor = {
            first->a->key,
            first,
            end - start,
            node_of_row(a, first->a),
            node_of_row(b, first->b),
            .turn = first->is_in_token_pass ? last_token_pass : first->a->pass,
            .has_gaps = map_holds_of(gaps, first->a->key),
        };
        measure_tensor(&tensor, first);
        if (tensor.counted > 0)
            *vector_push(&errors->tensors) = tensor;
    }
    vector_sort(&errors->tensors, by_graph_order);
}

struct errors *errors_between(const struct run *a, const struct run *b, const matches *requests)
{
    struct errors *errors = NEW(struct errors);
    lined_up_rows lined = line_up(a, b, requests);
    errors->flip.chosen = experts_per_token(a);
    excuses all = {0};
    vector_each (rows, &lined) {
        if (rows->b && rows->a->routing && rows->b->routing)
            compare_routings(a, rows, errors, &all);
    }
    errors->are_identical = all.count == 0;

    struct map places = {0};
    struct map gaps = {0}; /* keys */
    vector_each (rows, &lined) {
        bool is_pair =
            rows->b && !rows->a->routing && !rows->b->routing && can_compare(rows->a, rows->b);
        errors->rows_in_reach += rows->a->has_sketch || is_pair;
        if (!is_pair && rows->b && !rows->a->routing) {
            map_number_of(&gaps, rows->a->key);
            errors->unmeasured += rows->a->count == rows->b->count;
        }
        if (!is_pair)
            continue;
        errors->sketched += rows->a->has_sketch && rows->b->has_sketch;
        uint32_t place = map_number_of(&places, rows->address);
        errors->positions += place == errors->places && rows->address.kind == AT_TOKEN;
        errors->places = places.keys.count;
        *vector_push(&errors->pairs) =
            (struct pair){rows->a, rows->b, place, is_excused(a, rows, &all),
                          rows->address.kind != IN_OTHER_PASS};
        errors->are_identical &= are_equal(rows->a, rows->b);
        errors->exact += rows->a->values && rows->b->values;
    }
    release(lined.items);
    group_pairs(a, b, &gaps, errors);
    return errors;
}

const struct shared_tensor *first_with_tokens(const struct errors *errors)
{
    vector_each (tensor, &errors->tensors) {
        if (!tensor->pairs->a->no_token)
            return tensor;
    }
    return NULL;
}
