/* Matrix products, plain and by expert. */
#include "tool/verify/reference.h"

static int64_t sum_length(const struct graph *graph, const struct tensor *node)
{
    return source_of(graph, node, 0)->shape[0];
}

/* Each value is a row of the first source, from `weight_row` on, times one row of the second. */
static void multiply(struct reference *reference, const struct tensor *node,
                     struct cells weight_row, struct cells input_row, int64_t batch,
                     struct estimate *out, int64_t count)
{
    const struct tensor *weights = operand(reference, node, 0);
    int64_t length = weights->shape[0];
    SCOPED float *values = allocate((size_t)length, sizeof *values);
    read_floats(reference, operand(reference, node, 1), with_columns(input_row, 0, length), values);
    SCOPED struct activations *activations = activations_of(values, length, node, weights, batch);
    int64_t left_out = reference->mistake ? MIN(reference->mistake->terms_left_out, length) : 0;
    for (int64_t i = 0; i < count; i++, weight_row.at[1]++) {
        read_floats(reference, weights, with_columns(weight_row, 0, length), values);
        memset(values + length - left_out, 0, (size_t)left_out * sizeof *values);
        out[i] = dot_product(activations, values);
    }
}

/* Several heads may share one of the first source's matrices. */
static void plain_product(struct reference *reference, const struct tensor *node,
                          struct cells cells, struct estimate *out)
{
    const int64_t *shape = operand(reference, node, 0)->shape;
    struct cells weight_row = {{0, cells.at[0], cells.at[2] * shape[2] / node->shape[2],
                                cells.at[3] * shape[3] / node->shape[3]}};
    int64_t batch = shape[2] * shape[3] == 1 ? rows_of(node) : node->shape[1];
    multiply(reference, node, weight_row, cells, batch, out, cells.count);
}

/* A row is one of a token's experts. They may all read the same input, and -1 stands for none. */
static void expert_product(struct reference *reference, const struct tensor *node,
                           struct cells cells, struct estimate *out)
{
    int64_t expert = stored_index(&reference->operands, operand(reference, node, 2), cells.at[1],
                                  cells.at[2], 0);
    for (int64_t i = 0; expert == -1 && i < cells.count; i++)
        out[i].value = NAN;
    struct cells input_row = {
        {0, cells.at[1] % operand(reference, node, 1)->shape[1], cells.at[2]}};
    if (expert != -1)
        multiply(reference, node, (struct cells){{0, cells.at[0], expert}}, input_row,
                 node->shape[2] == 1 ? 1 : rows_of(node), out, cells.count);
}

const struct op product_ops[] = {
    {"MUL_MAT", plain_product, 2, 2, 4, sum_length},
    {"MUL_MAT_ID", expert_product, 3, 3, 4, sum_length},
    {0},
};
