/* The search for a jump. docs/benchmarks.md has the measurements behind these thresholds. */
#include "tool/diff/jump.h"

#include <math.h>

#include "tool/dialect/tensor_names.h"
#include "tool/diff/inherited.h"

/* How many times the largest error before it an error may be, over all positions and at one. */
static const double GROWTH = 4;
static const double GROWTH_AT_ONE = 10;
/* Where a token is on the verge of a massive activation, a gate multiplies the noise that it gets.
 */
static const double GROWTH_AT_ONE_GATE = 50;
/* An op that cannot magnify an error may still seem to, since each sketch estimates it anew: the
 * more so over few rows, and if the source's sketch is of other columns too. */
static const double PASSED_ON_GROWTH = 1.5;
static const double PASSED_ON_GROWTH_OF_PART = 3;
/* Noise turns a row but hardly stretches it, so a change of size stands out sooner. */
static const double GAIN_GROWTH = 1.5;
static const double LEAST_GAIN = 0.01;
static const double BASELINE_MARGIN = 3;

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
    struct approach approach;       /* to the present tensor */
    double largest;                 /* of the errors so far */
    double before;                  /* the same, or more over the present tensor's rows alone */
    double in_scores; /* the error of attention's scores, if they lead to the present tensor */
    double gain_before;
    double worst_upset; /* the largest error that a flip of experts has left in a row */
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
    if (after / allowed > search->jump.closeness) {
        search->jump.closeness = after / allowed;
        search->jump.closest = tensor;
    }
    if (after > allowed)
        search->jump = (struct jump){tensor, at ? at : first_above(tensor, allowed), before, after};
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
    if (involves(&search->approach, is_gate) && count > 1 && isfinite(error))
        error = sqrt(fmax(count * error * error - pow(tensor->worst->error, 2), 0) / (count - 1));
    double allowed = fmax(GROWTH * search->before, search->in_scores) + noise;
    if (!exceeds(search, tensor, NULL, search->before, error, allowed))
        return false;
    search->jump.after = tensor->error;
    return true;
}

static bool jumps_at_one_position(struct search *search, const struct shared_tensor *tensor,
                                  double noise)
{
    double growth = involves(&search->approach, is_gate) ? GROWTH_AT_ONE_GATE : GROWTH_AT_ONE;
    for (const struct pair *pair = tensor->pairs; pair < tensor->pairs + tensor->count; pair++) {
        double before =
            fmax(fmax(search->before, search->worst_upset), search->before_at[pair->place]);
        double allowed = fmax(growth * before, GROWTH_AT_ONE / GROWTH * search->in_scores) +
                         GROWTH_AT_ONE / GROWTH * noise;
        if (!pair->is_excused && exceeds(search, tensor, pair, before, pair->error, allowed))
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

/* Rounding is the same at all positions, but a wrong frequency turns a row further at each. So what
 * RoPE adds at the first positions is the measure for the last, whatever the types. */
static bool drifts(struct search *search, const struct shared_tensor *tensor,
                   const struct bands *bands, double growth)
{
    if (!is_rope(tensor->a->op.bytes) || bands->early.count < 2 || bands->late.count < 2)
        return false;
    double allowed = growth * (1 + 1 / sqrt((double)bands->late.count)) *
                         hypot(bands->late.inherited, bands->early.error) +
                     noise_of_angles(&search->approach, bands->late.last);
    if (!exceeds(search, tensor, NULL, bands->all.inherited, bands->late.error, allowed))
        return false;
    search->jump.after = tensor->error;
    return true;
}

static bool exceeds_its_sources(struct search *search, const struct shared_tensor *tensor,
                                double noise)
{
    tensor_list sources = sources_of(search->stretches[1], tensor->worst->b);
    if (sources.count == 0)
        sources = sources_of(search->stretches[0], tensor->worst->a);
    struct bands bands =
        sources.count ? bands_of(search->errors, tensor, &sources) : (struct bands){0};
    if (bands.all.count == 0)
        return false;
    double growth = bands.has_wider_source ? PASSED_ON_GROWTH_OF_PART : PASSED_ON_GROWTH;
    double allowed = growth * (1 + 1 / sqrt((double)bands.all.count)) * bands.all.inherited + noise;
    return exceeds(search, tensor, NULL, bands.all.inherited, bands.all.error, allowed) ||
           drifts(search, tensor, &bands, growth);
}

static bool jumps(struct search *search, const struct shared_tensor *tensor)
{
    struct yardstick yardstick = search->yardstick;
    if (yardstick.tolerance > 0)
        return exceeds(search, tensor, NULL, search->before, tensor->error, yardstick.tolerance);

    double noise = own_noise(search->a, search->b, &search->approach, search->cache_noise);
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
           jumps_at_one_position(search, tensor, noise) ||
           exceeds_its_sources(search, tensor, noise);
}

/* The first op on the way to the present tensor that a mismatch changes, or NULL. */
static const struct graph_node *op_changed_by(const struct approach *approach,
                                              const struct mismatch *mismatch)
{
    const struct stretch *sides[] = {&approach->in_b, &approach->in_a};
    for (size_t i = 0; i < COUNT_OF(sides); i++) {
        vector_each (node, &sides[i]->nodes) {
            if (mismatch_shows_in(mismatch, *node))
                return *node;
        }
    }
    const struct shared_tensor *tensor = approach->tensor;
    const struct graph_node *finer = finer_of(tensor->a, tensor->b);
    const struct graph_node *other = finer == tensor->a ? tensor->b : tensor->a;
    return mismatch_shows_in(mismatch, finer)   ? finer
           : mismatch_shows_in(mismatch, other) ? other
                                                : NULL;
}

/* A mismatch explains a jump at its op. One that is certain needs no jump. */
static void blame_mismatch(struct search *search, const struct shared_tensor *tensor)
{
    struct jump *jump = &search->jump;
    const struct mismatches *mismatches = search->yardstick.mismatches;
    for (size_t i = 0; mismatches && i < mismatches->all.count && !jump->mismatch; i++) {
        const struct mismatch *mismatch = &mismatches->all.items[i];
        const struct graph_node *node = op_changed_by(&search->approach, mismatch);
        bool is_cause = jump->tensor ? jump->at->a->position >= mismatch->from_position
                                     : mismatch->is_certain && tensor->error > 0 &&
                                           search->yardstick.tolerance == 0;
        if (!node || !is_cause)
            continue;
        if (!jump->tensor)
            *jump = (struct jump){tensor, tensor->worst, search->before, tensor->error,
                                  .is_within_noise = true};
        jump->mismatch = mismatch;
        jump->given_mismatch = node;
    }
}

/* What a flip of experts did to a layer's output is not judged, but later tensors inherit it. */
static void take_in_upset(struct search *search, const struct upset *upset)
{
    double squares = 0;
    for (const struct pair *pair = upset->pairs; pair < upset->pairs + upset->count; pair++) {
        double error = isfinite(pair->error) ? pair->error : 0;
        squares += error * error;
        search->worst_upset = fmax(search->worst_upset, pair->is_excused ? error : 0);
    }
    search->largest = fmax(search->largest, sqrt(squares / (double)upset->count));
}

static bool mixes(const struct graph_node *node)
{
    return mixes_positions(node->name.bytes, node->op.bytes, node->weight.bytes);
}

/* A tensor may have few of the rows, as after llama.cpp keeps those that need logits. They may have
 * been the noisiest all along, which a mean over all rows hides. */
static double largest_at_same_rows(struct search *search, const struct shared_tensor *tensor)
{
    size_t places = search->errors->places;
    bool *is_marked = places_of(search->errors, tensor);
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
                            fmax(noise_of_cache(a), noise_of_cache(b)),
                            {stretches_of(a, errors, true), stretches_of(b, errors, false)}};
    search.before_at = allocate(errors->places, sizeof *search.before_at);
    size_t upsets = 0;
    vector_each (tensor, &errors->tensors) {
        while (upsets < errors->upsets.count && errors->upsets.items[upsets].tensors_before <=
                                                    (size_t)(tensor - errors->tensors.items))
            take_in_upset(&search, &errors->upsets.items[upsets++]);
        search.approach =
            (struct approach){tensor, stretch_before(search.stretches[0], tensor->worst->a),
                              stretch_before(search.stretches[1], tensor->worst->b)};
        search.before = fmax(search.largest, largest_at_same_rows(&search, tensor));
        /* All tokens may attend to the one that was upset. */
        if (involves(&search.approach, mixes))
            search.before = fmax(search.before, search.worst_upset);
        search.in_scores =
            involves(&search.approach, attends) ? error_of_scores(a, b, errors, tensor) : 0;
        jumps(&search, tensor);
        blame_mismatch(&search, tensor);
        if (search.jump.tensor) {
            search.jump.in_a = search.approach.in_a;
            search.jump.in_b = search.approach.in_b;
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
