/* The noise that each type and op allows. docs/benchmarks.md has the measured margins. */
#include "tool/diff/noise.h"

#include <fnmatch.h>
#include <math.h>

#include "tool/dialect/backends.h"
#include "tool/dialect/tensor_names.h"
#include "tool/diff/mismatches.h"

static const double SKETCH_NOISE = 1e-4; /* its sums have 16 bits */
static const double ANGLE_NOISE = 2e-7;  /* for each position: RoPE's angles are products in f32 */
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
    return ATTENTION_NOISE + fmax(noise_of_cache(a), noise_of_cache(b)) +
           2 * noise_between(model_type(a), model_type(b));
}

static bool is_on_device(const struct graph_node *node)
{
    return backend_is_device(node->backend);
}

/* A quantized cache shows in the types of attention's inputs. */
double noise_of_cache(const struct run *run)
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

/* Where the traces do not say what leads to a tensor, attention is taken to be among the ops before
 * its projection. */
double own_noise(const struct run *a, const struct run *b, const struct approach *approach,
                 double cache_noise)
{
    const struct shared_tensor *tensor = approach->tensor;
    double noise =
        PLAIN_OP_NOISE + noise_between(type_read_by(a, tensor->a), type_read_by(b, tensor->b));
    noise += fmax(noise_of_weights(&approach->in_a, b), noise_of_weights(&approach->in_b, a));
    if (involves(approach, is_on_device))
        noise += DEVICE_NOISE;
    if (is_rope(tensor->a->op.bytes))
        noise += ANGLE_NOISE * tensor->worst->a->position;
    bool is_known = approach->in_a.is_known || approach->in_b.is_known;
    if (involves(approach, attends) ||
        (!is_known && strcmp(key_name(a->keys, tensor->key), NAME_OF_ATTENTION_OUTPUT) == 0))
        noise += ATTENTION_NOISE + cache_noise;
    return noise;
}

double noise_of_angles(const struct approach *approach, uint32_t position)
{
    return SKETCH_NOISE + ANGLE_NOISE * position +
           (involves(approach, is_on_device) ? DEVICE_NOISE : 0);
}

/* The root of the mean square of its values in A. */
static double usual_value(const struct shared_tensor *tensor)
{
    double squares = 0;
    for (const struct pair *pair = tensor->pairs; pair < tensor->pairs + tensor->count; pair++)
        squares += isfinite(pair->size) ? pow(pair->size, 2) / MAX(pair->a->count, 1U) : 0;
    return sqrt(squares / (double)tensor->count);
}

/* A score sums a head's products, whose errors add up as the root of its width. The usual scale
 * takes that root out again. */
double error_of_scores(const struct run *a, const struct run *b, const struct errors *errors,
                       const struct shared_tensor *tensor)
{
    const struct shared_tensor *q = NULL;
    const struct shared_tensor *k = NULL;
    for (const struct shared_tensor *one = errors->tensors.items; one < tensor; one++) {
        if (one->a->layer != tensor->a->layer || one->turn != tensor->turn)
            continue;
        const char *name = key_name(a->keys, one->key);
        q = strcmp(name, NAME_OF_ROTATED_Q) == 0 ? one : q;
        k = strcmp(name, NAME_OF_ROTATED_K) == 0 ? one : k;
    }
    if (!q || !k)
        return 0;
    const char *scale = stated_value(a, KEY_OF_ATTENTION_SCALE);
    scale = scale ? scale : stated_value(b, KEY_OF_ATTENTION_SCALE);
    double width = (double)q->pairs->a->count / (double)MAX(a->model->about.heads, 1);
    return (scale ? fmin(strtod(scale, NULL) * sqrt(width), 1) : 1) * usual_value(q) *
           usual_value(k) * hypot(q->error, k->error);
}
