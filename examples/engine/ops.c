/* Plain loops on one thread. Names, FLOPs and bytes follow Sonde's rules for ggml, so that a trace
 * of this engine reads like one of llama.cpp. */
#include "ops.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include <sonde/op.h>

enum {
    LANES = 16 /* separate sums, which the compiler may keep in vector registers */
};

struct cost {
    size_t flops;
    size_t bytes; /* read and written */
};

/* It lasts until SONDE_END(). The weight's name tells Sonde which building block this is. */
static void begin_op(const struct place *at, const char *op, struct matrix out,
                     const struct weight *weight, const struct matrix *in, struct cost cost)
{
    if (!SONDE_RECORDING())
        return;
    char name[32];
    snprintf(name, sizeof name, "%s-%d", out.name, at->layer);
    sonde_tensor output = tensor_of(out);
    sonde_tensor input = tensor_of(in ? *in : out);
    sonde_op_info info = {
        .size = sizeof info,
        .op = op,
        .layer = at->layer,
        .name = at->layer == SONDE_NO_LAYER ? out.name : name,
        .backend = "CPU",
        .output = &output,
        .input = in ? &input : NULL,
        .flops = (int64_t)cost.flops,
        .bytes = (int64_t)cost.bytes,
    };
    if (weight) {
        info.weight = weight->name;
        info.weight_type = weight->is_f16 ? "f16" : "f32";
        info.parameters = (int64_t)(weight->rows * weight->columns);
        info.weight_bytes = info.parameters * (weight->is_f16 ? 2 : 4);
    }
    sonde_op_begin(&info);
}

static size_t count_of(struct matrix matrix)
{
    return matrix.rows * matrix.columns;
}

static size_t bytes_of(struct matrix matrix)
{
    return count_of(matrix) * sizeof(float);
}

static float widen(uint16_t half)
{
    /* Shifted into a float's fields, a half is 2^112 too small, unless it is Inf or NaN. */
    union {
        uint32_t bits;
        float value;
    } wide = {(half & 0x8000U) << 16 | (half & 0x7FFFU) << 13};
    if ((half & 0x7C00) == 0x7C00)
        wide.bits |= 0x7F800000;
    return wide.value * 0x1p112F;
}

/* In the file if it is f32, and else in the scratch space. */
static const float *weight_row(const struct place *at, const struct weight *weight, size_t row)
{
    if (!weight->is_f16)
        return (const float *)weight->data + row * weight->columns;
    const uint16_t *halves = (const uint16_t *)weight->data + row * weight->columns;
    for (size_t i = 0; i < weight->columns; i++)
        at->scratch[i] = widen(halves[i]);
    return at->scratch;
}

static float dot(const float *a, const float *b, size_t count)
{
    float sums[LANES] = {0};
    size_t i = 0;
    for (; i + LANES <= count; i += LANES) {
        for (size_t lane = 0; lane < LANES; lane++)
            sums[lane] += a[i + lane] * b[i + lane];
    }
    float sum = 0;
    for (; i < count; i++)
        sum += a[i] * b[i];
    for (size_t lane = 0; lane < LANES; lane++)
        sum += sums[lane];
    return sum;
}

void softmax(float *values, size_t count)
{
    float largest = -INFINITY;
    for (size_t i = 0; i < count; i++)
        largest = fmaxf(largest, values[i]);
    float sum = 0;
    for (size_t i = 0; i < count; i++) {
        values[i] = expf(values[i] - largest);
        sum += values[i];
    }
    for (size_t i = 0; i < count; i++)
        values[i] /= sum;
}

void look_up(const struct place *at, struct matrix out, const struct weight *table,
             const int32_t *tokens)
{
    struct cost cost = {0, out.rows * weight_row_bytes(table) + bytes_of(out)};
    begin_op(at, "GET_ROWS", out, table, NULL, cost);
    for (size_t row = 0; row < out.rows; row++)
        memcpy(row_of(out, row), weight_row(at, table, (size_t)tokens[row]),
               out.columns * sizeof(float));
    SONDE_END();
}

void normalize(const struct place *at, struct matrix out, const struct weight *gain,
               struct matrix in)
{
    struct cost cost = {4 * count_of(out), weight_row_bytes(gain) + 2 * bytes_of(out)};
    begin_op(at, "RMS_NORM", out, gain, &in, cost);
    const float *gains = weight_row(at, gain, 0);
    for (size_t row = 0; row < in.rows; row++) {
        const float *values = row_of(in, row);
        float mean_square = dot(values, values, in.columns) / (float)in.columns;
        float scale = 1 / sqrtf(mean_square + at->model->norm_epsilon);
        for (size_t i = 0; i < in.columns; i++)
            row_of(out, row)[i] = values[i] * scale * gains[i];
    }
    SONDE_END();
}

/* Each row of the weight is read once for all tokens, which is what makes a batch cheap. */
void multiply(const struct place *at, struct matrix out, const struct weight *weight,
              struct matrix in)
{
    struct cost cost = {2 * in.columns * count_of(out),
                        weight->rows * weight_row_bytes(weight) + bytes_of(in) + bytes_of(out)};
    begin_op(at, "MUL_MAT", out, weight, &in, cost);
    for (size_t column = 0; column < out.columns; column++) {
        const float *weights = weight_row(at, weight, column);
        for (size_t row = 0; row < out.rows; row++)
            row_of(out, row)[column] = dot(weights, row_of(in, row), in.columns);
    }
    SONDE_END();
}

/* GGUF orders a Llama's weights so that the values that turn together are neighbours. */
void rotate(const struct place *at, struct matrix heads)
{
    struct cost cost = {3 * count_of(heads), 2 * bytes_of(heads)};
    begin_op(at, "ROPE", heads, NULL, &heads, cost);
    size_t head_size = at->model->head_size;
    for (size_t pair = 0; pair < head_size; pair += 2) {
        float frequency = powf(at->model->rope_base, -(float)pair / (float)head_size);
        for (size_t row = 0; row < heads.rows; row++) {
            float angle = (float)(at->position + row) * frequency;
            float cosine = cosf(angle);
            float sine = sinf(angle);
            float *values = row_of(heads, row);
            for (size_t i = pair; i < heads.columns; i += head_size) {
                float first = values[i];
                values[i] = first * cosine - values[i + 1] * sine;
                values[i + 1] = first * sine + values[i + 1] * cosine;
            }
        }
    }
    SONDE_END();
}

void attend(const struct place *at, struct matrix out, struct matrix queries, struct matrix keys,
            struct matrix values)
{
    /* A token sees itself and those before it. */
    size_t pairs = out.rows * at->position + out.rows * (out.rows + 1) / 2;
    struct cost cost = {4 * pairs * out.columns, 2 * bytes_of(keys) + 2 * bytes_of(out)};
    begin_op(at, "ATTENTION", out, NULL, &queries, cost);
    size_t size = at->model->head_size;
    size_t heads_of_key = queries.columns / keys.columns;
    float scale = 1 / sqrtf((float)size);
    float *scores = at->scratch;
    memset(out.values, 0, bytes_of(out));
    for (size_t row = 0; row < out.rows; row++) {
        size_t seen = at->position + row + 1;
        for (size_t head = 0; head < at->model->heads; head++) {
            const float *query = row_of(queries, row) + head * size;
            float *mixed = row_of(out, row) + head * size;
            size_t shared = head / heads_of_key * size;
            for (size_t past = 0; past < seen; past++)
                scores[past] = scale * dot(query, row_of(keys, past) + shared, size);
            softmax(scores, seen);
            for (size_t past = 0; past < seen; past++) {
                for (size_t i = 0; i < size; i++)
                    mixed[i] += scores[past] * row_of(values, past)[shared + i];
            }
        }
    }
    SONDE_END();
}

void activate(const struct place *at, struct matrix gate, struct matrix up)
{
    begin_op(at, "SWIGLU", gate, NULL, &up, (struct cost){4 * count_of(gate), 3 * bytes_of(gate)});
    for (size_t i = 0; i < count_of(gate); i++)
        gate.values[i] *= up.values[i] / (1 + expf(-gate.values[i]));
    SONDE_END();
}

void add(const struct place *at, struct matrix sum, struct matrix term)
{
    begin_op(at, "ADD", sum, NULL, &term, (struct cost){count_of(sum), 3 * bytes_of(sum)});
    for (size_t i = 0; i < count_of(sum); i++)
        sum.values[i] += term.values[i];
    SONDE_END();
}
