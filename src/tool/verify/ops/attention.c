/* Softmax, and flash attention, with masks, ALiBi, a cap on the scores, and sinks. */
#include <float.h>

#include "tool/verify/reference.h"

/* The places of their parameters. */
enum {
    SCALE,
    MAX_BIAS,
    SCORE_CAP
};

/* ALiBi's factor for a head's mask. */
static double slope_of(const struct tensor *node, int64_t head, int64_t heads)
{
    double bias = real_parameter(node, MAX_BIAS), whole = exp2(floor(log2((double)heads)));
    double steps = (double)head < whole ? (double)head + 1 : (double)head - whole + 0.5;
    return bias > 0 ? exp2(-bias * steps / whole) : 1;
}

/* A wrong kernel may hide too few cells, or too many. */
static void misread_mask(struct mistake mistake, struct estimate *mask, int64_t count)
{
    int64_t first = 0, last = count - 1;
    while (first < count && mask[first].value == -INFINITY)
        first++;
    while (last > first && mask[last].value == -INFINITY)
        last--;
    int64_t end = mistake.last_tile > 0 ? last / mistake.last_tile * mistake.last_tile : 0;
    for (int64_t i = 0; i < count; i++) {
        if ((i < first && mistake.shows_earlier) || (i > last && i - last <= mistake.later_shown))
            mask[i].value = 0;
        if (end > first && i >= end)
            mask[i].value = -INFINITY;
    }
}

/* The scores of one query and head, with only their mask in them so far, and then the sink's. */
static struct estimate *masked_scores(struct reference *reference, const struct tensor *node,
                                      int mask_place, struct cells query, int64_t heads)
{
    const struct tensor *mask = operand(reference, node, mask_place);
    const struct tensor *sinks = operand(reference, node, mask_place + 1);
    struct estimate *scores = allocate((size_t)query.count + 1, sizeof *scores);
    double slope = slope_of(node, query.at[2], heads);
    double error = real_parameter(node, MAX_BIAS) > 0 ? function_error(node) : 0;
    if (mask)
        read_repeated(reference, mask, query, scores);
    if (reference->mistake)
        misread_mask(*reference->mistake, scores, query.count);
    for (int64_t i = 0; i < query.count; i++) {
        scores[i].value *= slope;
        scores[i].variance = square(error * scores[i].value);
    }
    scores[query.count] =
        sinks ? estimate_at(reference, sinks, query.at[2], 0, 0, 0) : (struct estimate){-INFINITY};
    return scores;
}

static bool is_masked(struct estimate score)
{
    return score.value == -INFINITY;
}

/* Turns scores into probabilities, and their variances into the squared errors of those. Only a
 * score's distance from the best one counts. Where that is uncertain by much, the error grows as
 * the exponential does over three deviations. Returns the best one's index. */
static int64_t soften(const struct tensor *node, struct estimate *scores, int64_t count)
{
    int64_t best = 0;
    for (int64_t i = 0; i < count; i++)
        best = scores[i].value > scores[best].value ? i : best;
    struct estimate top = scores[best];
    double sum = 0, error = function_error(node);
    for (int64_t i = 0; i < count; i++) {
        double size = fabs(scores[i].value) + fabs(top.value);
        double spread =
            sqrt(scores[i].variance + top.variance + square(4 * F32_UNIT * size + error));
        double distance = scores[i].value - top.value, weight = exp(distance);
        bool is_sure = i == best || is_masked(scores[i]);
        scores[i] = (struct estimate){
            weight, is_sure ? 0 : square((exp(fmin(distance + 3 * spread, 1)) - weight) / 3)};
        sum += weight;
    }
    for (int64_t i = 0; i < count; i++)
        scores[i] = (struct estimate){scores[i].value / sum, scores[i].variance / square(sum)};
    return best;
}

static void softmax(struct reference *reference, const struct tensor *node, struct cells cells,
                    struct estimate *out)
{
    int64_t length = node->shape[0];
    struct cells all = with_columns(cells, 0, length);
    double scale = real_parameter(node, SCALE),
           sum_spread = sum_error(length) + function_error(node);
    SCOPED struct estimate *scores = masked_scores(reference, node, 1, all, node->shape[2]);
    SCOPED struct estimate *row = allocate((size_t)length, sizeof *row);
    read_estimates(reference, operand(reference, node, 0), all, row);
    for (int64_t i = 0; i < length; i++) {
        scores[i].value += scale * row[i].value;
        scores[i].variance += square(scale) * row[i].variance;
    }
    soften(node, scores, length + 1);
    for (int64_t i = 0; i <= length; i++)
        sum_spread += sqrt(scores[i].variance);
    for (int64_t i = 0; i < cells.count; i++) {
        out[i] = scores[cells.at[0] + i];
        out[i].variance += square(sum_spread * out[i].value);
    }
}

/* The row of keys or values that a head of the queries uses. */
static struct cells cache_row(const struct tensor *cache, const struct tensor *queries,
                              struct cells query, int64_t cell)
{
    return (struct cells){{0, cell, query.at[2] * cache->shape[2] / queries->shape[2],
                           query.at[3] * cache->shape[3] / queries->shape[3]},
                          cache->shape[0]};
}

static double capped(double score, double cap)
{
    return cap != 0 ? cap * tanh(score / cap) : score;
}

/* A kernel may convert the query as it would for a product with the keys. */
static void add_products(struct reference *reference, const struct tensor *node, struct cells query,
                         struct estimate *scores)
{
    const struct tensor *queries = operand(reference, node, 0), *keys = operand(reference, node, 1);
    int64_t length = keys->shape[0];
    double scale = real_parameter(node, SCALE), cap = real_parameter(node, SCORE_CAP);
    SCOPED float *values = allocate((size_t)length, sizeof *values);
    read_floats(reference, queries, with_columns(query, 0, length), values);
    SCOPED struct activations *activations =
        activations_of(values, length, node, keys, queries->shape[1]);
    for (int64_t cell = 0; cell < keys->shape[1]; cell++) {
        if (is_masked(scores[cell]))
            continue;
        read_floats(reference, keys, cache_row(keys, queries, query, cell), values);
        struct estimate product = dot_product(activations, values);
        double score = isfinite(product.value) ? scale * product.value : NAN;
        scores[cell].value += capped(score, cap);
        scores[cell].shift = capped(score + scale * product.shift, cap) - capped(score, cap);
        scores[cell].variance +=
            square(scale) * product.variance + square(cap * function_error(node));
    }
}

/* A key's probability. */
struct weight {
    double value;
    double deviation;
    double shift;
};

/* A rounded query moves a whole row one way, and so that cannot pass for noise. Returns the largest
 * probability. */
static double weights_of(const struct tensor *node, struct estimate *scores, int64_t count,
                         struct weight *out)
{
    double top = -INFINITY, sum = 0;
    for (int64_t i = 0; i < count; i++)
        top = MAX(top, scores[i].value + scores[i].shift);
    for (int64_t i = 0; i < count; i++) {
        out[i].shift = exp(scores[i].value + scores[i].shift - top);
        sum += out[i].shift;
    }
    int64_t best = soften(node, scores, count);
    for (int64_t i = 0; i < count; i++)
        out[i] = (struct weight){scores[i].value, sqrt(scores[i].variance),
                                 out[i].shift / sum - scores[i].value};
    return out[best].value;
}

/* A kernel weighs the values before it divides by the weights' sum. It may keep both in f16. */
struct weighing {
    double one;          /* the probability that is 1 in that sum */
    double unit;         /* of its weights and terms; 0 if they stay in f32 */
    double result_error; /* relative to the result */
    bool rescales_often;
};

/* A kernel scales its sum down for each weight that is the best so far, and adds that value as it
 * is. Such steps may err alike, which outgrows chance if they are more than the root of all. */
static bool rescales_often(const struct weight *weights, int64_t count)
{
    double best = 0;
    int64_t steps = 0;
    for (int64_t i = 0; i < count; i++) {
        steps += weights[i].value + weights[i].shift > best;
        best = MAX(best, weights[i].value + weights[i].shift);
    }
    return steps * steps > count;
}

/* The result of those steps in f16, taken as the CPU takes them. */
static double rescaled_sum(const struct weight *weights, const float *column, int64_t count)
{
    double sum = 0, best = DBL_MIN;
    for (int64_t i = 0; i < count; i++) {
        double weight = weights[i].value + weights[i].shift;
        if (weight > best) {
            sum = nearest_half(sum * (best / weight));
            best = weight;
        }
        sum = nearest_half(sum + column[i] * (weight / best));
    }
    return sum * best;
}

/* Devices make the best weight an eighth, so that the sum overflows later. */
static struct weighing weighing_of(const struct tensor *node, const struct tensor *values,
                                   double best)
{
    if (runs_on_device(node)) {
        double unit = is_type(values, "bf16") ? BF16_UNIT : F16_UNIT;
        return (struct weighing){8 * best, unit, DEVICE_CONVERSIONS * unit};
    }
    double unit = is_type(values, "f16") ? F16_UNIT : 0;
    return (struct weighing){best, unit, unit};
}

/* One column of the values, with the probabilities. Errors of scores share a query's rounding, and
 * so are taken to go all one way. */
static struct estimate weigh(const struct weight *weights, const float *column, int64_t count,
                             struct weighing how, double *terms)
{
    double sum = 0, magnitudes = 0, squares = 0, spread = 0, shift = 0, per_one = 1 / how.one;
    for (int64_t i = 0; i < count; i++) {
        double term = weights[i].value * column[i];
        sum += term;
        shift += weights[i].shift * column[i];
        magnitudes += fabs(term);
        squares += square(how.unit * term) + square(F16_LEAST_UNIT * how.one * column[i]);
        terms[i] = term * per_one;
    }
    for (int64_t i = 0; i < count; i++)
        spread += weights[i].deviation * fabs(column[i] - sum);
    double in_f16 = how.unit > 0 ? squares + square(how.result_error * sum) +
                                       square(how.one) * half_sum_variance(terms, count)
                                 : 0;
    /* That error may be a factor, which is allowed half a deviation. */
    if (how.rescales_often)
        in_f16 = MAX(in_f16, square(2 * (rescaled_sum(weights, column, count) - sum - shift)));
    return (struct estimate){sum, square(spread) + square(sum_error(count) * magnitudes) + in_f16,
                             shift};
}

static void flash_attention(struct reference *reference, const struct tensor *node,
                            struct cells cells, struct estimate *out)
{
    enum {
        COLUMNS_AT_ONCE = 64
    };
    const struct tensor *queries = operand(reference, node, 0),
                        *values = operand(reference, node, 2);
    int64_t length = operand(reference, node, 1)->shape[1], count = 0;
    struct cells query = {{0, cells.at[2], cells.at[1], cells.at[3]}, length};
    SCOPED struct estimate *scores = masked_scores(reference, node, 3, query, queries->shape[2]);
    SCOPED int64_t *used = allocate((size_t)length + 1, sizeof *used);
    add_products(reference, node, query, scores);
    for (int64_t cell = 0; cell <= length; cell++) {
        used[count] = cell;
        scores[count] = scores[cell];
        count += !is_masked(scores[cell]) || cell == length;
    }
    SCOPED struct weight *weights = allocate((size_t)count, sizeof *weights);
    struct weighing how = weighing_of(node, values, weights_of(node, scores, count, weights));
    how.rescales_often = how.unit > 0 && rescales_often(weights, count);

    /* A device may unpack a block in f16, where a value is a small difference between an offset and
     * up to twice the block's largest. The sink comes last, and has a value of 0. */
    double unpacking = runs_on_device(node) && values->block_length > 1 ? 2 * F16_UNIT : 0;
    SCOPED float *columns = allocate((size_t)count * COLUMNS_AT_ONCE, sizeof *columns);
    SCOPED double *terms = allocate((size_t)count, sizeof *terms);
    for (int64_t done = 0; done < cells.count; done += COLUMNS_AT_ONCE) {
        int64_t width = MIN(cells.count - done, COLUMNS_AT_ONCE);
        double mean_largest = 0;
        for (int64_t i = 0; i + 1 < count; i++) {
            float row[COLUMNS_AT_ONCE], largest = 0;
            read_floats(
                reference, values,
                with_columns(cache_row(values, queries, query, used[i]), cells.at[0] + done, width),
                row);
            for (int64_t k = 0; k < width; k++) {
                columns[k * count + i] = row[k];
                largest = MAX(largest, fabsf(row[k]));
            }
            mean_largest += weights[i].value * largest;
        }
        for (int64_t k = 0; k < width; k++) {
            out[done + k] = weigh(weights, columns + k * count, count, how, terms);
            out[done + k].variance += square(unpacking * mean_largest);
        }
    }
}

/* A kernel that works on tiles multiplies the masked cells by 0, which leaves a NaN as it is. */
static bool cache_is_spoiled(struct reference *reference, const struct tensor *node,
                             struct cells cells)
{
    struct cells query = {{0, cells.at[2], cells.at[1], cells.at[3]}};
    bool is_finite = true;
    for (int place = 1; place <= 2; place++) {
        const struct tensor *cache = operand(reference, node, place);
        SCOPED float *row = allocate((size_t)cache->shape[0], sizeof *row);
        for (int64_t cell = 0; is_finite && cell < cache->shape[1]; cell++) {
            read_floats(reference, cache,
                        cache_row(cache, operand(reference, node, 0), query, cell), row);
            for (int64_t i = 0; i < cache->shape[0]; i++)
                is_finite &= isfinite(row[i]) != 0;
        }
    }
    return !is_finite;
}

static int64_t twice_the_cells(const struct graph *graph, const struct tensor *node)
{
    return 2 * source_of(graph, node, 1)->shape[1];
}

const struct op attention_ops[] = {
    {"SOFT_MAX", softmax, 1, 3, 2},
    {"FLASH_ATTN_EXT", flash_attention, 3, 5, 5, twice_the_cells, .is_spoiled = cache_is_spoiled},
    {0},
};
