/* Ops that move values, and at most convert them. */
#include "tool/verify/reference.h"

/* The two may differ in shape, and then go by the order of their values. */
static void copy(struct reference *reference, const struct tensor *node, struct cells cells,
                 struct estimate *out)
{
    const struct tensor *source = operand(reference, node, 0);
    int64_t index = 0, length = source->shape[0];
    for (int axis = VERIFY_DIMENSIONS; axis-- > 0;)
        index = index * node->shape[axis] + cells.at[axis];
    for (int64_t done = 0; done < cells.count;) {
        int64_t first = (index + done) % length;
        int64_t count = MIN(cells.count - done, length - first);
        read_estimates(reference, source,
                       cells_in_row(source, (index + done) / length, first, count), out + done);
        done += count;
    }
    for (int64_t i = 0; is_type(node, "i32") && i < cells.count; i++)
        out[i].value = trunc(out[i].value);
}

/* A device may unpack a block in f16, and two products of f32 may be rounded apart. */
static void get_rows(struct reference *reference, const struct tensor *node, struct cells cells,
                     struct estimate *out)
{
    const struct tensor *table = operand(reference, node, 0);
    cells.at[1] = stored_index(&reference->operands, operand(reference, node, 1), cells.at[1],
                               cells.at[2], cells.at[3]);
    read_estimates(reference, table, cells, out);
    double largest = 0;
    for (int64_t i = 0; table->block_length > 1 && i < cells.count; i++)
        largest = fmax(largest, fabs(out[i].value));
    for (int64_t i = 0; i < cells.count; i++)
        out[i].variance += square(largest * (runs_on_device(node) ? F16_UNIT : 2 * F32_UNIT));
}

static void set_rows(struct reference *reference, const struct tensor *node, struct cells cells,
                     struct estimate *out)
{
    read_estimates(reference, operand(reference, node, 0), cells, out);
}

static void read_set_rows(struct reference *reference, const struct tensor *node,
                          struct cells cells, double *out)
{
    const struct tensor *places = operand(reference, node, 1);
    cells.at[1] = stored_index(&reference->operands, places, cells.at[1],
                               cells.at[2] % places->shape[1], cells.at[3] % places->shape[2]);
    stored_result(reference, node, cells, out);
}

static void repeat(struct reference *reference, const struct tensor *node, struct cells cells,
                   struct estimate *out)
{
    read_repeated(reference, operand(reference, node, 0), cells, out);
}

/* Leaves the values that lie outside the tensor as they are. */
static void read_inside(struct reference *reference, const struct tensor *tensor,
                        struct cells cells, struct estimate *out)
{
    int64_t first = MAX(cells.at[0], 0);
    struct cells inside =
        with_columns(cells, first, MIN(cells.at[0] + cells.count, tensor->shape[0]) - first);
    if (inside.count > 0 && cells_fit(tensor, inside))
        read_estimates(reference, tensor, inside, out + (first - cells.at[0]));
}

static void concatenate(struct reference *reference, const struct tensor *node, struct cells cells,
                        struct estimate *out)
{
    uint32_t axis = (uint32_t)node->parameters[0] % VERIFY_DIMENSIONS;
    read_inside(reference, operand(reference, node, 0), cells, out);
    cells.at[axis] -= operand(reference, node, 0)->shape[axis];
    read_inside(reference, operand(reference, node, 1), cells, out);
}

/* ROLL has a shift for each axis, and PAD a length before and after each. */
static void shift(struct reference *reference, const struct tensor *node, struct cells cells,
                  struct estimate *out)
{
    const struct tensor *source = operand(reference, node, 0);
    bool rolls = is_op(node, "ROLL");
    bool wraps = rolls || node->parameters[2 * (size_t)VERIFY_DIMENSIONS];
    for (size_t axis = 0; axis < VERIFY_DIMENSIONS; axis++) {
        int64_t length = source->shape[axis];
        int64_t at = cells.at[axis] - node->parameters[rolls ? axis : 2 * axis];
        cells.at[axis] = wraps ? (at % length + length) % length : at;
    }
    (wraps ? read_repeated : read_inside)(reference, source, cells, out);
}

static void reflect(struct reference *reference, const struct tensor *node, struct cells cells,
                    struct estimate *out)
{
    const struct tensor *source = operand(reference, node, 0);
    int64_t last = source->shape[0] - 1;
    for (int64_t i = 0; i < cells.count; i++) {
        int64_t column = last - llabs(last - llabs(cells.at[0] + i - node->parameters[0]));
        read_estimates(reference, source, with_columns(cells, column, 1), out + i);
    }
}

/* The kinds are ggml_tri_type's: upper and lower, each with the diagonal and without. */
static void triangle(struct reference *reference, const struct tensor *node, struct cells cells,
                     struct estimate *out)
{
    bool is_lower = node->parameters[0] & 2, is_strict = node->parameters[0] & 1;
    read_estimates(reference, operand(reference, node, 0), cells, out);
    for (int64_t i = 0; i < cells.count; i++) {
        int64_t above = cells.at[0] + i - cells.at[1];
        if ((is_lower ? -above : above) < is_strict)
            out[i] = (struct estimate){0};
    }
}

const struct op copy_ops[] = {
    {"GET_ROWS", get_rows, 2, 2, 0},  {"SET_ROWS", set_rows, 2, 3, 0, NULL, read_set_rows},
    {"CPY", copy, 1, 2, 0},           {"CONT", copy, 1, 1, 0},
    {"DUP", copy, 1, 1, 0},           {"REPEAT", repeat, 1, 1, 0},
    {"CONCAT", concatenate, 2, 2, 1}, {"PAD", shift, 1, 1, 9},
    {"ROLL", shift, 1, 1, 4},         {"PAD_REFLECT_1D", reflect, 1, 1, 2},
    {"TRI", triangle, 1, 1, 1},       {0},
};
