/* Measures how far apart two runs' rows are. */
#include "tool/diff/errors.h"

#include <math.h>

#include "tool/dialect/tensor_names.h"
#include "tool/diff/line_up.h"
#include "tool/diff/mismatches.h"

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

/* The rest of a layer at one position, from its router on. */
struct excuse {
    uint32_t order;
    bool changes_output; /* the experts are others, and not just in another order */
};

struct excuses {
    struct map places; /* a match, a position and a layer */
    VECTOR(struct excuse) all;
    const struct row *first; /* the earliest in the graph, or NULL */
};

struct excuse_place {
    uint64_t match;
    uint64_t position;
    int64_t layer;
};

static struct excuse_place place_of(const struct run *run, const struct lined_up *rows)
{
    return (struct excuse_place){rows->address.first, rows->a->position,
                                 node_of_row(run, rows->a)->layer};
}

static bool is_later(const struct run *run, const struct row *row, const struct row *other)
{
    int64_t layer = node_of_row(run, row)->layer;
    int64_t other_layer = node_of_row(run, other)->layer;
    return layer == other_layer || layer < 0 ? row->order > other->order : layer > other_layer;
}

static void compare_routings(const struct run *run, const struct lined_up *rows,
                             struct errors *errors, struct excuses *found)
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
    struct excuse_place place = place_of(run, rows);
    struct excuse *excuse = vector_at(&found->all, map_number_of(&found->places, place));
    *excuse = (struct excuse){excuse->order ? MIN(excuse->order, a->order) : a->order,
                              excuse->changes_output || !same_set};
    found->first = !found->first || is_later(run, found->first, a) ? a : found->first;
    flip->count += !same_set;
    if (!same_set && (!flip->a || a->position < flip->a->position ||
                      (a->position == flip->a->position && a->order < flip->a->order))) {
        flip->a = a;
        flip->b = b;
    }
}

/* The same experts in another order give the same sum, but not the same terms. */
static bool is_excused(const struct run *run, const struct lined_up *rows,
                       const struct excuses *excuses)
{
    if (!excuses->first || rows->address.kind == IN_OTHER_PASS)
        return false;
    if (rows->address.kind == IN_TOKEN_PASS)
        return is_later(run, rows->a, excuses->first); /* it may hold something of any token */
    struct excuse_place place = place_of(run, rows);
    int64_t number = map_find(&excuses->places, (struct text){(const char *)&place, sizeof place});
    const struct excuse *excuse = number < 0 ? NULL : &excuses->all.items[number];
    return excuse && rows->a->order > excuse->order &&
           (excuse->changes_output || !is_layer_output(node_of_row(run, rows->a)->name.bytes));
}

static size_t experts_per_token(const struct run *a, const struct run *b)
{
    const char *stated = stated_value(a, KEY_OF_EXPERTS_USED);
    stated = stated ? stated : stated_value(b, KEY_OF_EXPERTS_USED);
    return stated ? MAX(strtoul(stated, NULL, 10), 1) : 1;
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
        pair->size = (float)size;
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
        *vector_push(&errors->tensors) = tensor;
    }
    vector_sort(&errors->tensors, by_graph_order);
}

static void set_excused_aside(struct errors *errors)
{
    size_t kept = 0;
    vector_each (tensor, &errors->tensors) {
        if (tensor->counted > 0)
            errors->tensors.items[kept++] = *tensor;
        if (tensor->counted < tensor->count && is_layer_output(tensor->a->name.bytes))
            *vector_push(&errors->upsets) = (struct upset){tensor->pairs, tensor->count, kept};
    }
    errors->tensors.count = kept;
}

struct errors *errors_between(const struct run *a, const struct run *b, const matches *requests)
{
    struct errors *errors = NEW(struct errors);
    lined_up_rows lined = line_up(a, b, requests);
    errors->flip.chosen = experts_per_token(a, b);
    struct excuses all = {0};
    vector_each (rows, &lined) {
        if (rows->b && rows->a->routing && rows->b->routing)
            compare_routings(a, rows, errors, &all);
    }
    errors->are_identical = !all.first;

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
    set_excused_aside(errors);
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

bool *places_of(const struct errors *errors, const struct shared_tensor *tensor)
{
    bool *is_marked = allocate(errors->places, sizeof *is_marked);
    for (const struct pair *pair = tensor->pairs; pair < tensor->pairs + tensor->count; pair++)
        is_marked[pair->place] |= !pair->is_excused;
    return is_marked;
}

double error_at(const struct shared_tensor *tensor, const bool *is_marked)
{
    double squares = 0;
    size_t count = 0;
    for (const struct pair *pair = tensor->pairs; pair < tensor->pairs + tensor->count; pair++) {
        if (!pair->is_excused && is_marked[pair->place]) {
            squares += (double)pair->error * pair->error;
            count++;
        }
    }
    return count ? sqrt(squares / (double)count) : NAN;
}
