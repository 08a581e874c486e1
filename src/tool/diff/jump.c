/* The noise that each type allows, and the search for a jump. docs/diff.md has the
 * measurements behind these thresholds. */
#include "tool/diff/jump.h"

#include <fnmatch.h>
#include <math.h>

#include "tool/dialect/backends.h"
#include "tool/dialect/tensor_names.h"

/* How many times the largest error before it an error may be, over all positions and at one. */
static const double GROWTH = 4;
static const double GROWTH_AT_ONE = 10;
/* Where a token is on the verge of a massive activation, a gate multiplies the noise that it gets.
 */
static const double GROWTH_AT_ONE_GATE = 50;
/* Noise turns a row but hardly stretches it, so a change of size stands out sooner. */
static const double GAIN_GROWTH = 1.5;
static const double LEAST_GAIN = 0.01;
static const double BASELINE_MARGIN = 3;

static const double PLAIN_OP_NOISE = 0.002; /* a GELU may go through a table of f16 */
static const double ATTENTION_NOISE = 0.02; /* the cache is f16, and flash attention sums in it */
static const double DEVICE_NOISE = 0.01;    /* a GPU may multiply anything in f16 */

/* What a product with such weights adds between two builds, as its input is rounded to match them;
 * and what the weights' own rounding adds against another type. */
static const struct type_noise {
    const char *pattern;
    double product;
    double weights;
} type_noises[] = {
    {"f32", 0, 0},       {"f16", 0.002, 0.002}, {"bf16", 0.02, 0.02}, {"q8*", 0.04, 0.04},
    {"f8*", 0.04, 0.2},  {"q6*", 0.04, 0.1},    {"q5*", 0.04, 0.2},   {"*[qp]4*", 0.04, 0.4},
    {"*q3*", 0.04, 0.7}, {"?*", 0.04, 1.2},     {"", 0, 0},
};

static const struct type_noise *noise_of_type(const char *type)
{
    const struct type_noise *noise = type_noises;
    while (fnmatch(noise->pattern, type, FNM_CASEFOLD) != 0 && noise->pattern[0])
        noise++;
    return noise;
}

static const char *model_type(const struct run *run)
{
    return run->model->about.quantization.bytes;
}

/* A whole step of an engine has no one weight. */
static const char *type_read_by(const struct run *run, const struct graph_node *node)
{
    bool is_step =
        node->backend.size + node->weight_type.size == 0 && !is_graph_input(node->op.bytes);
    return is_step ? model_type(run) : node->weight_type.bytes;
}

static double noise_between(const char *a, const char *b)
{
    double noise = fmax(noise_of_type(a)->product, noise_of_type(b)->product);
    return noise +
           (strcasecmp(a, b) != 0 ? noise_of_type(a)->weights + noise_of_type(b)->weights : 0);
}

double noise_of_logits(const struct run *a, const struct run *b)
{
    return ATTENTION_NOISE + 2 * noise_between(model_type(a), model_type(b));
}

static bool is_on_device(const struct graph_node *node)
{
    return backend_is_device(node->backend);
}

static bool attends(const struct graph_node *node)
{
    return is_attention(node->name.bytes, node->op.bytes, node->weight.bytes);
}

/* A quantized cache shows in the types of attention's inputs. */
static double cache_noise(const struct run *run)
{
    double noise = 0;
    for (enum phase phase = 0; phase < PHASE_LIMIT; phase++) {
        for (size_t i = 0; i < run->totals->by_node[phase].count; i++) {
            const char *inputs = built(&run->totals->by_node[phase].items[i].inputs).bytes;
            const char *type = strpbrk(inputs, "qb");
            if (type && attends(&run->trace->nodes.items[i]))
                noise =
                    fmax(noise,
                         2 * noise_of_type(format("%.*s", (int)strcspn(type, "["), type))->weights);
        }
    }
    return noise;
}

/* The largest error of the first `tensors` at one set of places. */
struct same_rows {
    size_t tensors;
    double largest;
};

struct search {
    const struct run *a;
    const struct run *b;
    const struct errors *errors;
    struct yardstick yardstick;
    double cache_noise;
    struct stretches *stretches[2]; /* A's and B's */
    struct stretch in_a;            /* before the present tensor */
    struct stretch in_b;
    double largest; /* of the errors so far */
    double before;  /* the same, or more over the present tensor's rows alone */
    double gain_before;
    struct map place_sets;
    VECTOR(struct same_rows) same_rows; /* by number in `place_sets` */
    double *before_at;                  /* by place */
    struct jump jump;
};

static double baseline_of(const struct search *search, uint32_t key)
{
    const struct errors *baseline = search->yardstick.baseline;
    vector_each (tensor, &baseline->tensors) {
        if (tensor->key == key)
            return tensor->error;
    }
    return NAN;
}

/* The root of the sum of the squares, since each rounds by itself. */
static double noise_of_weights(const struct stretch *stretch, const struct run *other)
{
    double squares = 0;
    vector_each (node, &stretch->nodes) {
        const struct weight_event *theirs =
            trace_weight(other->trace, other->model, (*node)->weight);
        if ((*node)->weight.size > 0)
            squares += pow(noise_between((*node)->weight_type.bytes,
                                         theirs ? theirs->storage.bytes : model_type(other)),
                           2);
    }
    return sqrt(squares);
}

static bool any_is(const struct stretch *stretch, bool (*test)(const struct graph_node *))
{
    vector_each (node, &stretch->nodes) {
        if (test(*node))
            return true;
    }
    return false;
}

/* Whether the tensor's op is of this kind on either side, or one that leads to it uncompared. */
static bool involves(const struct search *search, const struct shared_tensor *tensor,
                     bool (*test)(const struct graph_node *))
{
    return test(tensor->a) || test(tensor->b) || any_is(&search->in_a, test) ||
           any_is(&search->in_b, test);
}

/* What this op may add by itself, with those before it that are not compared. Where the traces do
 * not say which those are, attention is taken to be among those before its projection. */
static double own_noise(struct search *search, const struct shared_tensor *tensor, const char *key)
{
    double noise = PLAIN_OP_NOISE + noise_between(type_read_by(search->a, tensor->a),
                                                  type_read_by(search->b, tensor->b));
    noise += fmax(noise_of_weights(&search->in_a, search->b),
                  noise_of_weights(&search->in_b, search->a));
    if (involves(search, tensor, is_on_device))
        noise += DEVICE_NOISE;
    bool is_known = search->in_a.is_known || search->in_b.is_known;
    if (involves(search, tensor, attends) ||
        (!is_known && strcmp(key, NAME_OF_ATTENTION_OUTPUT) == 0))
        noise += ATTENTION_NOISE + search->cache_noise;
    return noise;
}

bool weight_differs(const struct run *a, const struct run *b, struct text name)
{
    const struct weight_event *left = trace_weight(a->trace, a->model, name);
    const struct weight_event *right = trace_weight(b->trace, b->model, name);
    return left && right && text_equal(left->storage, right->storage) && left->hash != right->hash;
}

static double least_suspect_error(const struct search *search)
{
    return 2 * search->before + PLAIN_OP_NOISE / 2;
}

bool parameters_differ(const struct graph_node *a, const struct graph_node *b)
{
    return text_equal(a->op, b->op) && a->parameters.size > 0 && b->parameters.size > 0 &&
           !text_equal(a->parameters, b->parameters);
}

static bool was_told_otherwise(const struct search *search, const struct shared_tensor *tensor)
{
    return parameters_differ(tensor->a, tensor->b) && tensor->error > least_suspect_error(search);
}

static const struct pair *first_above(const struct shared_tensor *tensor, double allowed)
{
    for (const struct pair *pair = tensor->pairs; pair < tensor->pairs + tensor->count; pair++) {
        if (!pair->is_excused && pair->error > allowed)
            return pair;
    }
    return tensor->worst;
}

/* Returns whether it jumps, and then fills the jump in. */
static bool exceeds(struct search *search, const struct shared_tensor *tensor,
                    const struct pair *at, double before, double after, double allowed)
{
    search->jump.closeness = fmax(search->jump.closeness, after / allowed);
    if (after > allowed)
        search->jump =
            (struct jump){tensor, at ? at : first_above(tensor, allowed), before, after, allowed};
    return after > allowed;
}

static bool is_gate(const struct graph_node *node)
{
    return is_gated_activation(node->name.bytes, node->op.bytes);
}

/* A gate's worst position is left to the test of single positions. */
static bool jumps_overall(struct search *search, const struct shared_tensor *tensor, double noise)
{
    double error = tensor->error;
    double count = (double)tensor->counted;
    if (involves(search, tensor, is_gate) && count > 1 && isfinite(error))
        error = sqrt(fmax(count * error * error - pow(tensor->worst->error, 2), 0) / (count - 1));
    if (!exceeds(search, tensor, NULL, search->before, error, GROWTH * search->before + noise))
        return false;
    search->jump.after = tensor->error;
    return true;
}

static bool jumps_at_one_position(struct search *search, const struct shared_tensor *tensor,
                                  double noise)
{
    double growth = involves(search, tensor, is_gate) ? GROWTH_AT_ONE_GATE : GROWTH_AT_ONE;
    for (const struct pair *pair = tensor->pairs; pair < tensor->pairs + tensor->count; pair++) {
        double before = fmax(search->before, search->before_at[pair->place]);
        if (!pair->is_excused && exceeds(search, tensor, pair, before, pair->error,
                                         growth * before + GROWTH_AT_ONE / GROWTH * noise))
            return true;
    }
    return false;
}

static bool is_stretched(struct search *search, const struct shared_tensor *tensor, double noise)
{
    /* The last two terms are what noise adds to a mean over few positions. */
    double allowed = LEAST_GAIN + GAIN_GROWTH * search->gain_before + noise / 2 +
                     3 * tensor->gain_spread / sqrt((double)tensor->counted) +
                     search->before / sqrt((double)tensor->counted);
    if (tensor->a->weight.size + tensor->b->weight.size == 0 ||
        !exceeds(search, tensor, tensor->pairs, search->before, fabs(tensor->gain), allowed))
        return false;
    search->jump.after = tensor->error;
    search->jump.gain = exp(tensor->gain);
    return true;
}

static bool jumps(struct search *search, const struct shared_tensor *tensor, const char *key)
{
    struct yardstick yardstick = search->yardstick;
    if (yardstick.tolerance > 0)
        return exceeds(search, tensor, NULL, search->before, tensor->error, yardstick.tolerance);

    double noise = own_noise(search, tensor, key);
    double seen = yardstick.baseline ? baseline_of(search, tensor->key) : NAN;
    noise = isnan(seen) ? noise : BASELINE_MARGIN * seen + PLAIN_OP_NOISE / 20;
    bool is_suspect =
        was_told_otherwise(search, tensor) ||
        (!yardstick.ignores_weights && weight_differs(search->a, search->b, tensor->a->weight));
    if (is_suspect && tensor->error > 0) {
        double least = fmin(tensor->error / 2, least_suspect_error(search));
        search->jump =
            (struct jump){tensor, first_above(tensor, least), search->before, tensor->error};
        return true;
    }
    return jumps_overall(search, tensor, noise) || is_stretched(search, tensor, noise) ||
           jumps_at_one_position(search, tensor, noise);
}

/* The root of the mean square over the rows at marked places; 0 if it has none there. */
static double error_at(const struct shared_tensor *tensor, const bool *is_marked)
{
    double squares = 0;
    size_t count = 0;
    for (const struct pair *pair = tensor->pairs; pair < tensor->pairs + tensor->count; pair++) {
        if (!pair->is_excused && is_marked[pair->place]) {
            squares += (double)pair->error * pair->error;
            count++;
        }
    }
    return count ? sqrt(squares / (double)count) : 0;
}

/* A tensor may have few of the rows, as after llama.cpp keeps those that need logits. They may have
 * been the noisiest all along, which a mean over all rows hides. */
static double largest_at_same_rows(struct search *search, const struct shared_tensor *tensor)
{
    size_t places = search->errors->places;
    bool *is_marked = allocate(places, sizeof *is_marked);
    for (const struct pair *pair = tensor->pairs; pair < tensor->pairs + tensor->count; pair++)
        is_marked[pair->place] |= !pair->is_excused;
    uint32_t set = map_number(&search->place_sets, (struct text){(const char *)is_marked, places});
    struct same_rows *same = vector_at(&search->same_rows, set);
    const struct shared_tensor *all = search->errors->tensors.items;
    for (; &all[same->tensors] < tensor; same->tensors++)
        same->largest = fmax(same->largest, error_at(&all[same->tensors], is_marked));
    release(is_marked);
    return same->largest;
}

struct jump find_jump(const struct run *a, const struct run *b, const struct errors *errors,
                      struct yardstick yardstick)
{
    struct search search = {a,
                            b,
                            errors,
                            yardstick,
                            fmax(cache_noise(a), cache_noise(b)),
                            {stretches_of(a, errors, true), stretches_of(b, errors, false)}};
    search.before_at = allocate(errors->places, sizeof *search.before_at);
    vector_each (tensor, &errors->tensors) {
        search.before = fmax(search.largest, largest_at_same_rows(&search, tensor));
        search.in_a = stretch_before(search.stretches[0], tensor->worst->a);
        search.in_b = stretch_before(search.stretches[1], tensor->worst->b);
        if (jumps(&search, tensor, key_name(a->keys, tensor->key))) {
            search.jump.in_a = search.in_a;
            search.jump.in_b = search.in_b;
            break;
        }
        search.largest = fmax(search.largest, tensor->error);
        search.gain_before = fmax(search.gain_before, fabs(tensor->gain));
        for (const struct pair *pair = tensor->pairs; pair < tensor->pairs + tensor->count; pair++)
            search.before_at[pair->place] =
                fmax(search.before_at[pair->place], pair->is_excused ? 0 : pair->error);
    }
    return search.jump;
}
