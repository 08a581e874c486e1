/* Ops that make each value from one or two others. */
#include "tool/verify/reference.h"

typedef double function(double x, const struct tensor *node);

#define FUNCTION(name, formula)                             \
    static double name(double x, const struct tensor *node) \
    {                                                       \
        return formula;                                     \
    }

static double clamped(double x, double low, double high)
{
    return fmin(fmax(x, low), high);
}

static double logistic(double x)
{
    return 1 / (1 + exp(-x));
}

FUNCTION(absolute, fabs(x))
FUNCTION(sign, (x > 0) - (x < 0))
FUNCTION(negative, -x)
FUNCTION(step, x > 0)
FUNCTION(relu, fmax(x, 0))
FUNCTION(leaky_relu, x > 0 ? x : x * real_parameter(node, 0))
FUNCTION(round_down, floor(x))
FUNCTION(round_up, ceil(x))
FUNCTION(round_away, round(x))
FUNCTION(round_inward, trunc(x))
FUNCTION(squared, square(x))
FUNCTION(clamp, clamped(x, real_parameter(node, 0), real_parameter(node, 1)))
FUNCTION(root, sqrt(x))
FUNCTION(exponential, exp(x))
FUNCTION(exponential_less_1, expm1(x))
FUNCTION(logarithm, log(x))
FUNCTION(sine, sin(x))
FUNCTION(cosine, cos(x))
FUNCTION(hyperbolic_tangent, tanh(x))
FUNCTION(elu, x > 0 ? x : expm1(x))
FUNCTION(sigmoid, logistic(x))
FUNCTION(hard_sigmoid, clamped(x / 6 + 0.5, 0, 1))
FUNCTION(softplus, fmax(x, 0) + log1p(exp(-fabs(x))))
FUNCTION(hard_swish, hard_sigmoid(x, node) * x)
FUNCTION(silu, logistic(x) * x)
FUNCTION(gelu, logistic(2 * sqrt(M_2_PI) * (x + 0.044715 * x * x * x)) * x)
FUNCTION(gelu_quick, logistic(1.702 * x) * x)
FUNCTION(gelu_erf, erfc(-x *M_SQRT1_2) / 2 * x)
FUNCTION(limited_silu, silu(fmin(x, real_parameter(node, 3)), node))
FUNCTION(steep_silu, silu(fmin(x, real_parameter(node, 3)) * real_parameter(node, 2), node) /
                         real_parameter(node, 2))

/* What a function's error is relative to. */
enum accuracy {
    EXACT,
    OF_RESULT,
    OF_ONE,   /* as where 1 is added or taken away on the way */
    OF_INPUT, /* it is the input times such a function */
    IN_TABLE  /* the same, but the CPU looks it up among f16 values */
};

static const struct activation {
    const char *name;
    const char *gated_name;
    function *apply;
    enum accuracy accuracy;
} activations[] = {
    {"SILU", "SWIGLU", silu, OF_INPUT},
    {"GELU", "GEGLU", gelu, IN_TABLE},
    {"GELU_QUICK", "GEGLU_QUICK", gelu_quick, IN_TABLE},
    {"GELU_ERF", "GEGLU_ERF", gelu_erf, OF_INPUT},
    {"RELU", "REGLU", relu, EXACT},
    {"", "SWIGLU_OAI", steep_silu, OF_INPUT},
    {"", "SWIGLU_CLAMP", limited_silu, OF_INPUT},
    {"ABS", "", absolute, EXACT},
    {"SGN", "", sign, EXACT},
    {"NEG", "", negative, EXACT},
    {"STEP", "", step, EXACT},
    {"LEAKY_RELU", "", leaky_relu, EXACT},
    {"FLOOR", "", round_down, EXACT},
    {"CEIL", "", round_up, EXACT},
    {"ROUND", "", round_away, EXACT},
    {"TRUNC", "", round_inward, EXACT},
    {"SQR", "", squared, EXACT},
    {"CLAMP", "", clamp, EXACT},
    {"SQRT", "", root, OF_RESULT},
    {"EXP", "", exponential, OF_RESULT},
    {"EXPM1", "", exponential_less_1, OF_ONE},
    {"LOG", "", logarithm, OF_ONE},
    {"SIN", "", sine, OF_ONE},
    {"COS", "", cosine, OF_ONE},
    {"TANH", "", hyperbolic_tangent, OF_ONE},
    {"ELU", "", elu, OF_ONE},
    {"SIGMOID", "", sigmoid, OF_ONE},
    {"HARDSIGMOID", "", hard_sigmoid, OF_ONE},
    {"SOFTPLUS", "", softplus, OF_ONE},
    {"HARDSWISH", "", hard_swish, OF_INPUT},
};

static const struct activation *activation_of(const struct tensor *node)
{
    const struct activation *found = activations;
    while (!is_op(node, found->name) && !is_op(node, found->gated_name))
        found++;
    return found;
}

static void activate(const struct tensor *node, struct estimate *values, int64_t count)
{
    const struct activation *activation = activation_of(node);
    enum accuracy accuracy = activation->accuracy;
    bool is_looked_up = accuracy == IN_TABLE && !runs_on_device(node);
    double input_unit = is_looked_up ? F16_UNIT : accuracy == EXACT ? 0 : 2 * F32_UNIT;
    double error = accuracy == EXACT ? 0 : function_error(node);
    for (struct estimate *at = values; at < values + count; at++) {
        double x = at->value;
        double y = isfinite(x) ? activation->apply(x, node) : NAN;
        double spread = sqrt(at->variance + square(input_unit * x));
        double moved = fmax(fabs(activation->apply(x + spread, node) - y),
                            fabs(activation->apply(x - spread, node) - y));
        double size = fabs(y) + (accuracy == OF_ONE ? 1 : accuracy >= OF_INPUT ? fabs(x) : 0);
        double table = is_looked_up ? F16_UNIT * fabs(y) + F16_LEAST_UNIT : 0;
        *at = (struct estimate){y, square(moved) + square(error * size) + square(table)};
    }
}

static struct estimate product(struct estimate a, struct estimate b)
{
    return (struct estimate){a.value * b.value, square(b.value) * a.variance +
                                                    (square(a.value) + a.variance) * b.variance};
}

static void unary(struct reference *reference, const struct tensor *node, struct cells cells,
                  struct estimate *out)
{
    read_estimates(reference, operand(reference, node, 0), cells, out);
    activate(node, out, cells.count);
}

/* With one source, the gate is one half of each row. */
static void gated(struct reference *reference, const struct tensor *node, struct cells cells,
                  struct estimate *out)
{
    const struct tensor *gates = operand(reference, node, 0), *ups = operand(reference, node, 1);
    struct cells gate = cells, up = cells;
    if (!ups)
        (node->parameters[1] ? &gate : &up)->at[0] += node->shape[0];
    SCOPED struct estimate *factors = allocate((size_t)cells.count, sizeof *factors);
    read_estimates(reference, ups ? ups : gates, up, factors);
    read_estimates(reference, gates, gate, out);
    activate(node, out, cells.count);
    bool adds_one = is_op(node, "SWIGLU_OAI");
    double limit = adds_one || is_op(node, "SWIGLU_CLAMP") ? real_parameter(node, 3) : INFINITY;
    for (int64_t i = 0; i < cells.count; i++) {
        double factor = factors[i].value;
        factors[i].value = isfinite(factor) ? clamped(factor, -limit, limit) + adds_one : NAN;
        out[i] = product(out[i], factors[i]);
    }
}

static void combine(const struct tensor *node, struct estimate *out, const struct estimate *others,
                    int64_t count)
{
    bool multiplies = is_op(node, "MUL"), divides = is_op(node, "DIV");
    double direction = is_op(node, "SUB") ? -1 : 1;
    for (int64_t i = 0; i < count; i++) {
        struct estimate a = out[i], b = others[i];
        if (divides) /* a device may multiply by an approximate reciprocal */
            b = (struct estimate){1 / b.value, b.variance / square(square(b.value)) +
                                                   square(2 * F32_UNIT / b.value)};
        out[i] = multiplies || divides
                     ? product(a, b)
                     : (struct estimate){a.value + direction * b.value, a.variance + b.variance};
    }
}

static void binary(struct reference *reference, const struct tensor *node, struct cells cells,
                   struct estimate *out)
{
    SCOPED struct estimate *others = allocate((size_t)cells.count, sizeof *others);
    read_estimates(reference, operand(reference, node, 0), cells, out);
    read_repeated(reference, operand(reference, node, 1), cells, others);
    combine(node, out, others, cells.count);
}

/* Each expert's bias. -1 stands for no expert. */
static void add_by_id(struct reference *reference, const struct tensor *node, struct cells cells,
                      struct estimate *out)
{
    SCOPED struct estimate *biases = allocate((size_t)cells.count, sizeof *biases);
    int64_t expert = stored_index(&reference->operands, operand(reference, node, 2), cells.at[1],
                                  cells.at[2], 0);
    read_estimates(reference, operand(reference, node, 0), cells, out);
    if (expert != -1)
        read_estimates(reference, operand(reference, node, 1),
                       (struct cells){{cells.at[0], expert}, cells.count}, biases);
    combine(node, out, biases, cells.count);
}

/* The product may be rounded before the sum, or not. */
static struct estimate scaled(struct estimate x, double factor, double bias)
{
    return (struct estimate){x.value * factor + bias,
                             square(factor) * (x.variance + square(F32_UNIT * x.value))};
}

static void scale(struct reference *reference, const struct tensor *node, struct cells cells,
                  struct estimate *out)
{
    read_estimates(reference, operand(reference, node, 0), cells, out);
    for (int64_t i = 0; i < cells.count; i++)
        out[i] = scaled(out[i], real_parameter(node, 0), real_parameter(node, 1));
}

static void count_up(struct reference *reference, const struct tensor *node, struct cells cells,
                     struct estimate *out)
{
    double stride = is_op(node, "FILL") ? 0 : real_parameter(node, 2);
    for (int64_t i = 0; i < cells.count; i++)
        out[i] =
            scaled((struct estimate){(double)(cells.at[0] + i)}, stride, real_parameter(node, 0));
}

/* clang-format off */
#define UNARY(name) {name, unary, 1, 1, 1}
#define GATED(name) {name, gated, 1, 2, 4}
#define BINARY(name) {name, binary, 2, 2, 0}

const struct op elementwise_ops[] = {
    BINARY("ADD"), BINARY("MUL"), BINARY("SUB"), BINARY("DIV"), BINARY("ADD1"),
    GATED("SWIGLU"), GATED("GEGLU"), GATED("GEGLU_QUICK"), GATED("GEGLU_ERF"), GATED("REGLU"),
    GATED("SWIGLU_OAI"), GATED("SWIGLU_CLAMP"),
    UNARY("SILU"), UNARY("GELU"), UNARY("GELU_QUICK"), UNARY("GELU_ERF"), UNARY("RELU"),
    UNARY("ABS"), UNARY("SGN"), UNARY("NEG"), UNARY("STEP"), UNARY("LEAKY_RELU"), UNARY("FLOOR"),
    UNARY("CEIL"), UNARY("ROUND"), UNARY("TRUNC"), UNARY("SQR"), UNARY("SQRT"), UNARY("EXP"),
    UNARY("EXPM1"), UNARY("LOG"), UNARY("SIN"), UNARY("COS"), UNARY("TANH"), UNARY("ELU"),
    UNARY("SIGMOID"), UNARY("HARDSIGMOID"), UNARY("SOFTPLUS"), UNARY("HARDSWISH"),
    {"CLAMP", unary, 1, 1, 2},
    {"SCALE", scale, 1, 1, 2},
    {"ADD_ID", add_by_id, 3, 3, 0},
    {"ARANGE", count_up, 0, 0, 3},
    {"FILL", count_up, 0, 1, 1},
    {0},
};
/* clang-format on */
