/* Lines two runs' rows up, and measures how far apart they are. */
#include "tool/diff/errors.h"

#include <math.h>

/* A row that happens to be tiny has a large relative error that means nothing. So each counts as at
 * least this share of its tensor's usual size. */
static const double LEAST_SIZE = 0.25;

/* A row, and its request's place among the matches. */
struct listed {
    const struct row *row;
    uint32_t match;
};

typedef VECTOR(struct listed) listing;

static int by_key_and_place(const void *a, const void *b)
{
    const struct listed *left = a;
    const struct listed *right = b;
    int orders[] = {ORDER(left->row->key, right->row->key), ORDER(left->match, right->match),
                    ORDER(left->row->position, right->row->position)};
    return first_order(orders, COUNT_OF(orders));
}

static int by_key_place_and_time(const void *a, const void *b)
{
    int order = by_key_and_place(a, b);
    return order ? order : ORDER(((const struct listed *)a)->row, ((const struct listed *)b)->row);
}

static listing list_rows(const struct run *run, const matches *requests, bool is_a)
{
    VECTOR(uint32_t) match_of = {0};
    for (uint32_t i = 0; i < requests->count; i++)
        *vector_at(&match_of, is_a ? requests->items[i].a : requests->items[i].b) = i + 1;
    listing rows = {0};
    vector_each (row, &run->rows->all) {
        uint32_t match = row->request < match_of.count ? match_of.items[row->request] : 0;
        if (match && row->key != NO_KEY && row->position < requests->items[match - 1].end)
            *vector_push(&rows) = (struct listed){row, match - 1};
    }
    vector_sort(&rows, by_key_place_and_time);

    /* A position that was computed again, as after a rejected draft, counts as it was last. */
    size_t kept = 0;
    for (size_t i = 0; i < rows.count; i++) {
        if (i + 1 == rows.count || by_key_and_place(&rows.items[i], &rows.items[i + 1]) != 0)
            rows.items[kept++] = rows.items[i];
    }
    rows.count = kept;
    return rows;
}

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
    uint32_t match;
    uint32_t position;
    int64_t layer;
    uint32_t order;
    bool reaches_on;
};

typedef VECTOR(struct excuse) excuses;

static void compare_routings(const struct run *run, struct listed a, const struct row *b,
                             struct errors *errors, excuses *found)
{
    const struct routing *left = a.row->routing;
    struct flip *flip = &errors->flip;
    size_t chosen = MIN(MIN(flip->chosen, left->count), b->routing->count);
    bool same_set = true;
    for (size_t i = 0; i < chosen; i++)
        same_set &= ranks_among(b->routing, chosen, left->experts[i]);
    if (memcmp(left->experts, b->routing->experts, chosen * sizeof *left->experts) == 0)
        return;
    *vector_push(found) = (struct excuse){a.match, a.row->position, node_of_row(run, a.row)->layer,
                                          a.row->order, !same_set};
    flip->count += !same_set;
    if (!same_set && (!flip->a || a.row->position < flip->a->position ||
                      (a.row->position == flip->a->position && a.row->order < flip->a->order))) {
        flip->a = a.row;
        flip->b = b;
    }
}

/* The same experts in another order give the same sum, but not the same terms. */
static bool is_excused(const struct run *run, struct listed listed, const excuses *all)
{
    const struct graph_node *node = node_of_row(run, listed.row);
    uint32_t position = listed.row->position;
    vector_each (excuse, all) {
        bool is_later = node->layer == excuse->layer ? listed.row->order > excuse->order
                        : node->layer < 0            ? listed.row->order > excuse->order
                                                     : node->layer > excuse->layer;
        if (excuse->match != listed.match || !is_later || position < excuse->position)
            continue;
        if (excuse->reaches_on ? position == excuse->position || node->layer != excuse->layer
                               : position == excuse->position && node->layer == excuse->layer &&
                                     !starts_with(node->name.bytes, "l_out"))
            return true;
    }
    return false;
}

static size_t experts_per_token(const struct trace *trace)
{
    vector_each (setting, &trace->settings) {
        if (ends_with(setting->name, ".expert_used_count"))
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
    return ORDER(left->pairs->a->order, right->pairs->a->order);
}

static void group_pairs(const struct run *a, const struct run *b, struct errors *errors)
{
    for (size_t start = 0, end = 0; start < errors->pairs.count; start = end) {
        struct pair *first = &errors->pairs.items[start];
        while (end < errors->pairs.count && errors->pairs.items[end].a->key == first->a->key)
            end++;
        struct shared_tensor tensor = {first->a->key, first, end - start, node_of_row(a, first->a),
                                       node_of_row(b, first->b)};
        measure_tensor(&tensor, first);
        if (tensor.counted > 0)
            *vector_push(&errors->tensors) = tensor;
    }
    vector_sort(&errors->tensors, by_graph_order);
}

struct errors *errors_between(const struct run *a, const struct run *b, const matches *requests)
{
    struct errors *errors = NEW(struct errors);
    listing left = list_rows(a, requests, true);
    listing right = list_rows(b, requests, false);
    errors->flip.chosen = experts_per_token(a->trace);
    errors->are_identical = true;

    /* Each row of A's gets its partner, or none. */
    const struct row **partners = allocate(left.count, sizeof *partners);
    excuses all = {0};
    for (size_t i = 0, j = 0; i < left.count && j < right.count;) {
        int order = by_key_and_place(&left.items[i], &right.items[j]);
        if (order == 0 && left.items[i].row->routing && right.items[j].row->routing)
            compare_routings(a, left.items[i], right.items[j].row, errors, &all);
        else if (order == 0 && !left.items[i].row->routing && !right.items[j].row->routing)
            partners[i] = right.items[j].row;
        i += order <= 0;
        j += order >= 0;
    }

    struct map places = {0};
    for (size_t i = 0; i < left.count; i++) {
        const struct row *row = left.items[i].row;
        errors->rows_in_reach += row->has_sketch || (partners[i] && can_compare(row, partners[i]));
        if (!partners[i] || !can_compare(row, partners[i]))
            continue;
        uint32_t place[] = {left.items[i].match, row->position};
        *vector_push(&errors->pairs) = (struct pair){
            row, partners[i], map_number_of(&places, place), is_excused(a, left.items[i], &all)};
        errors->are_identical &= are_equal(row, partners[i]);
        errors->exact += row->values && partners[i]->values;
    }
    errors->places = places.keys.count;
    errors->are_identical &= all.count == 0;
    group_pairs(a, b, errors);
    return errors;
}
