/* Ops that need a whole row: norms, sums and sorting. */
#include <float.h>

#include "tool/verify/reference.h"

/* Sums over a row. */
struct moments {
    double sum;
    double squares;
    double magnitudes;
    double spread; /* of the inputs' own errors, if they all went one way */
};

static void add_moment(struct moments *moments, struct estimate x)
{
    moments->sum += x.value;
    moments->squares += square(x.value);
    moments->magnitudes += fabs(x.value);
    moments->spread += sqrt(x.variance);
}

static struct moments moments_of(const struct estimate *row, int64_t length)
{
    struct moments moments = {0};
    for (int64_t i = 0; i < length; i++)
        add_moment(&moments, row[i]);
    return moments;
}

static struct estimate sum_of(struct moments moments, int64_t length)
{
    return (struct estimate){moments.sum,
                             square(sum_error(length) * moments.magnitudes + moments.spread)};
}

/* A kernel may take the variance as the mean square less the squared mean, and so lose digits. */
static void normalize(struct reference *reference, const struct tensor *node, struct cells cells,
                      struct estimate *out)
{
    const struct tensor *source = operand(reference, node, 0);
    int64_t length = source->shape[0];
    SCOPED struct estimate *row = whole_row(reference, source, cells);
    struct moments moments = moments_of(row, length);
    bool centres = is_op(node, "NORM");
    double epsilon = real_parameter(node, 0), error = sum_error(length);
    double mean = centres ? moments.sum / (double)length : 0;
    double mean_square = moments.squares / (double)length;
    double variance = fmax(mean_square - square(mean), 0) + epsilon;
    double scale =
        is_op(node, "L2_NORM") ? 1 / fmax(sqrt(moments.squares), epsilon) : 1 / sqrt(variance);
    double mean_error = centres ? error * moments.magnitudes / (double)length : 0;
    double scale_error = centres ? error * (1 + square(mean) / variance) : error;
    for (int64_t i = 0; i < cells.count; i++) {
        struct estimate x = row[(cells.at[0] + i) % length];
        out[i].value = moments.squares < FLT_MAX ? (x.value - mean) * scale : NAN;
        out[i].variance =
            square(scale) * (x.variance + square(mean_error)) + square(scale_error * out[i].value);
    }
}

static void sum_row(struct reference *reference, const struct tensor *node, struct cells cells,
                    struct estimate *out)
{
    const struct tensor *source = operand(reference, node, 0);
    SCOPED struct estimate *row = whole_row(reference, source, cells);
    struct estimate sum = sum_of(moments_of(row, source->shape[0]), source->shape[0]);
    double divisor = is_op(node, "MEAN") ? (double)source->shape[0] : 1;
    *out = (struct estimate){sum.value / divisor, sum.variance / square(divisor)};
}

static int64_t all_values(const struct graph *graph, const struct tensor *node)
{
    return source_of(graph, node, 0)->shape[0] * rows_of(source_of(graph, node, 0));
}

static void sum_all(struct reference *reference, const struct tensor *node, struct cells cells,
                    struct estimate *out)
{
    const struct tensor *source = operand(reference, node, 0);
    struct moments moments = {0};
    for (int64_t index = 0; index < rows_of(source); index++) {
        SCOPED struct estimate *row =
            whole_row(reference, source, cells_in_row(source, index, 0, 0));
        for (int64_t i = 0; i < source->shape[0]; i++)
            add_moment(&moments, row[i]);
    }
    *out = sum_of(moments, all_values(reference->operands.graph, node));
}

/* A running sum in f32 loses each term that is below its last digit. */
static void sum_along(struct reference *reference, const struct tensor *node, struct cells cells,
                      struct estimate *out)
{
    const struct tensor *source = operand(reference, node, 0);
    SCOPED struct estimate *row = whole_row(reference, source, cells);
    struct moments moments = {0};
    for (int64_t i = 0; i < MIN(cells.at[0] + cells.count, source->shape[0]); i++) {
        add_moment(&moments, row[i]);
        moments.spread +=
            fabs(row[i].value) < F32_UNIT * moments.magnitudes ? fabs(row[i].value) : 0;
        if (i >= cells.at[0])
            out[i - cells.at[0]] = sum_of(moments, i + 1);
    }
}

/* Scores that are equal, or nearly, may be ranked either way. So the ops that give indexes are
 * judged by the scores that those stand for. */

static int compare_downward(const void *a, const void *b)
{
    return ORDER(((const struct estimate *)b)->value, ((const struct estimate *)a)->value);
}

static int compare_scores_downward(const void *a, const void *b)
{
    return ORDER(*(const double *)b, *(const double *)a);
}

static void rank_row(struct reference *reference, const struct tensor *node, struct cells cells,
                     struct estimate *out)
{
    const struct tensor *source = operand(reference, node, 0);
    int64_t length = source->shape[0];
    SCOPED struct estimate *row = whole_row(reference, source, cells);
    bool has_nan = isnan(moments_of(row, length).magnitudes);
    bool rises = is_op(node, "ARGSORT") && node->parameters[0] == 0;
    double variance = 0;
    for (int64_t i = 0; i < length; i++)
        variance = fmax(variance, row[i].variance);
    if (!has_nan)
        qsort(row, (size_t)length, sizeof *row, compare_downward);
    for (int64_t i = 0; i < cells.count; i++) {
        int64_t rank = (cells.at[0] + i) % length;
        out[i] = (struct estimate){has_nan ? NAN : row[rises ? length - 1 - rank : rank].value,
                                   2 * variance};
    }
}

/* NaN for an index that the row does not have. */
static double score_at(const struct estimate *row, int64_t length, int64_t index)
{
    return index >= 0 && index < length ? row[index].value : NAN;
}

/* TOP_K gives its indexes in any order. */
static void read_ranked(struct reference *reference, const struct tensor *node, struct cells cells,
                        double *out)
{
    const struct tensor *source = operand(reference, node, 0);
    bool is_unordered = is_op(node, "TOP_K");
    struct cells read = is_unordered ? with_columns(cells, 0, node->shape[0]) : cells;
    SCOPED struct estimate *row = whole_row(reference, source, cells);
    SCOPED double *scores = allocate((size_t)read.count, sizeof *scores);
    stored_result(reference, node, read, scores);
    for (int64_t i = 0; i < read.count; i++)
        scores[i] =
            score_at(row, source->shape[0], fabs(scores[i]) < INT32_MAX ? (int64_t)scores[i] : -1);
    if (is_unordered)
        qsort(scores, (size_t)read.count, sizeof *scores, compare_scores_downward);
    memcpy(out, scores + (cells.at[0] - read.at[0]), (size_t)cells.count * sizeof *out);
}

static int64_t row_length(const struct graph *graph, const struct tensor *node)
{
    return source_of(graph, node, 0)->shape[0];
}

static void best_of_rows(struct reference *reference, const struct tensor *node, struct cells cells,
                         struct estimate *out)
{
    for (int64_t i = 0; i < cells.count; i++)
        rank_row(reference, node, (struct cells){{0, cells.at[0] + i}, 1}, out + i);
}

static void read_best(struct reference *reference, const struct tensor *node, struct cells cells,
                      double *out)
{
    const struct tensor *source = operand(reference, node, 0);
    for (int64_t i = 0; i < cells.count; i++) {
        int64_t index = stored_index(&reference->operands, node, cells.at[0] + i, 0, 0);
        SCOPED struct estimate *row =
            whole_row(reference, source, (struct cells){{0, cells.at[0] + i}});
        out[i] = score_at(row, source->shape[0], index);
    }
}

const struct op row_ops[] = {
    {"RMS_NORM", normalize, 1, 1, 1},
    {"NORM", normalize, 1, 1, 1},
    {"L2_NORM", normalize, 1, 1, 1},
    {"SUM_ROWS", sum_row, 1, 1, 0, row_length},
    {"MEAN", sum_row, 1, 1, 0, row_length},
    {"SUM", sum_all, 1, 1, 0, all_values},
    {"CUMSUM", sum_along, 1, 1, 0},
    {"ARGSORT", rank_row, 1, 1, 1, NULL, read_ranked},
    {"TOP_K", rank_row, 1, 1, 0, NULL, read_ranked},
    {"ARGMAX", best_of_rows, 1, 1, 0, row_length, read_best},
    {0},
};
