/* The noise that each type allows, and the search for a jump. docs/diff.md has the
 * measurements behind these thresholds. */
#include "tool/diff/jump.h"

#include <fnmatch.h>
#include <math.h>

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
    {"f32", 0, 0},          {"f16", 0.002, 0.002},
    {"bf16", 0.02, 0.02},   {"q8*", 0.04, 0.04},
    {"q6*", 0.04, 0.1},     {"q5*", 0.04, 0.2},
    {"*[qp]4*", 0.04, 0.4}, {"*q3*", 0.04, 0.7},
    {"?*", 0.04, 1.2},      {"", 0, 0},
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
    return run->trace->models.count ? run->trace->models.items->quantization.bytes : "";
}

/* A whole step of an engine has no one weight. */
static const char *type_read_by(const struct run *run, const struct graph_node *node)
{
    bool is_step = node->backend.size + node->weight_type.size == 0;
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
    return node->backend.size > 0 && strcasecmp(node->backend.bytes, "CPU") != 0 &&
           strcmp(node->backend.bytes, "BLAS") != 0;
}

static bool is_attention(const struct graph_node *node)
{
    return strstr(node->op.bytes, "ATT") || starts_with(node->name.bytes, "kqv") ||
           (starts_with(node->op.bytes, "MUL_MAT") && node->weight.size == 0);
}

/* A quantized cache shows in the types of attention's inputs. */
static double cache_noise(const struct run *run)
{
    double noise = 0;
    for (enum phase phase = 0; phase < PHASE_LIMIT; phase++) {
        for (size_t i = 0; i < run->totals->by_node[phase].count; i++) {
            const char *inputs = built(&run->totals->by_node[phase].items[i].inputs).bytes;
            const char *type = strpbrk(inputs, "qb");
            if (type && is_attention(&run->trace->nodes.items[i]))
                noise =
                    fmax(noise,
                         2 * noise_of_type(format("%.*s", (int)strcspn(type, "["), type))->weights);
        }
    }
    return noise;
}

struct search {
    const struct run *a;
    const struct run *b;
    const struct errors *errors;
    struct yardstick yardstick;
    double cache_noise;
    double before;
    double gain_before;
    double *before_at; /* by place */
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

/* What this op may add by itself. Attention counts for the first tensor compared after it. */
static double own_noise(struct search *search, const struct shared_tensor *tensor, const char *key)
{
    double noise = PLAIN_OP_NOISE + noise_between(type_read_by(search->a, tensor->a),
                                                  type_read_by(search->b, tensor->b));
    if (is_on_device(tensor->a) || is_on_device(tensor->b))
        noise += DEVICE_NOISE;
    if (is_attention(tensor->a) || is_attention(tensor->b) || strcmp(key, "attn_output") == 0)
        noise += ATTENTION_NOISE + search->cache_noise;
    return noise;
}

bool weight_differs(const struct run *a, const struct run *b, struct text name)
{
    const struct weight_event *left = trace_weight(a->trace, name);
    const struct weight_event *right = trace_weight(b->trace, name);
    return left && right && text_equal(left->storage, right->storage) && left->hash != right->hash;
}

static double least_suspect_error(const struct search *search)
{
    return 2 * search->before + PLAIN_OP_NOISE / 2;
}

static bool was_told_otherwise(const struct search *search, const struct shared_tensor *tensor)
{
    bool parameters_differ = text_equal(tensor->a->op, tensor->b->op) &&
                             tensor->a->parameters.size > 0 && tensor->b->parameters.size > 0 &&
                             !text_equal(tensor->a->parameters, tensor->b->parameters);
    return parameters_differ && tensor->error > least_suspect_error(search);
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
    return strstr(node->op.bytes, "GLU") || text_equal(node->op, text_of("FFN")) ||
           starts_with(node->name.bytes, "ffn_gate_par");
}

static bool has_gate(const struct shared_tensor *tensor)
{
    return is_gate(tensor->a) || is_gate(tensor->b);
}

/* A gate's worst position is left to the test of single positions. */
static bool jumps_overall(struct search *search, const struct shared_tensor *tensor, double noise)
{
    double error = tensor->error;
    double count = (double)tensor->counted;
    if (has_gate(tensor) && count > 1 && isfinite(error))
        error = sqrt(fmax(count * error * error - pow(tensor->worst->error, 2), 0) / (count - 1));
    if (!exceeds(search, tensor, NULL, search->before, error, GROWTH * search->before + noise))
        return false;
    search->jump.after = tensor->error;
    return true;
}

static bool jumps_at_one_position(struct search *search, const struct shared_tensor *tensor,
                                  double noise)
{
    double growth = has_gate(tensor) ? GROWTH_AT_ONE_GATE : GROWTH_AT_ONE;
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

struct jump find_jump(const struct run *a, const struct run *b, const struct errors *errors,
                      struct yardstick yardstick)
{
    struct search search = {a, b, errors, yardstick, fmax(cache_noise(a), cache_noise(b))};
    search.before_at = allocate(errors->places, sizeof *search.before_at);
    vector_each (tensor, &errors->tensors) {
        if (jumps(&search, tensor, key_name(a->keys, tensor->key)))
            break;
        search.before = fmax(search.before, tensor->error);
        search.gain_before = fmax(search.gain_before, fabs(tensor->gain));
        for (const struct pair *pair = tensor->pairs; pair < tensor->pairs + tensor->count; pair++)
            search.before_at[pair->place] =
                fmax(search.before_at[pair->place], pair->is_excused ? 0 : pair->error);
    }
    return search.jump;
}
