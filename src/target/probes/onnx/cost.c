/* docs/onnx.md states these rules. */
#include "target/probes/onnx/cost.h"

static int64_t bytes_of(const struct operand *operand)
{
    return operand->bits < 0 ? UNKNOWN : operand->elements * operand->bits / 8;
}

/* Counted from the innermost, which is 0. */
static int64_t size_at(const struct operand *operand, size_t axis)
{
    return axis < operand->rank ? operand->sizes[operand->rank - 1 - axis] : 1;
}

/* The right side of a product is its next matrix. Biases, scales and zero points have less rank. */
static const struct operand *right_side(const struct node_facts *node)
{
    for (size_t i = 1; i < node->inputs.count; i++) {
        if (node->inputs.items[i].rank >= 2)
            return &node->inputs.items[i];
    }
    return NULL;
}

/* `packed` has the type of a weight that the node has packed, and that the profile so leaves out.
 */
static void multiply_by(const struct node_facts *node, struct cost *cost, int64_t depth,
                        struct operand packed)
{
    const struct operand *output = node->outputs.items;
    const struct operand *right = right_side(node);
    cost->flops = 2 * depth * output->elements;
    if (right && bytes_of(right) > node->constant_bytes)
        return;
    cost->weight = (struct operand){
        right ? right->type : packed.type, right ? right->bits : packed.bits, .rank = 2,
        .sizes = {depth, size_at(output, 0)}, .elements = depth * size_at(output, 0)};
    cost->weight_bytes = bytes_of(&cost->weight);
    if (!right)
        cost->bytes = cost->weight_bytes < 0 ? UNKNOWN : cost->bytes + cost->weight_bytes;
}

static void multiply(const struct node_facts *node, struct cost *cost)
{
    const struct operand *left = node->inputs.items;
    if (node->inputs.count > 1 && left[1].rank == 1)
        cost->flops = 2 * size_at(left, 0) * node->outputs.items->elements;
    else
        multiply_by(node, cost, size_at(left, 0), *left);
}

/* The left side may be transposed, so its depth is whichever size the output's rows are not. */
static void multiply_transposed(const struct node_facts *node, struct cost *cost)
{
    const struct operand *left = node->inputs.items;
    int64_t rows = size_at(node->outputs.items, 1);
    if (size_at(left, 1) == rows || size_at(left, 0) == rows)
        multiply_by(node, cost, size_at(left, size_at(left, 1) != rows), *left);
    else
        cost->flops = cost->bytes = UNKNOWN;
}

/* Its last input may be a matrix to add, so a second matrix must fit to be the right side. */
static void multiply_and_add(const struct node_facts *node, struct cost *cost)
{
    const struct operand *output = node->outputs.items;
    struct node_facts product = *node;
    int64_t depth = node->inputs.items->elements / MAX(size_at(output, 1), 1);
    bool has_right =
        node->inputs.count > 1 && node->inputs.items[1].elements == depth * size_at(output, 0);
    product.inputs.count = has_right ? 2 : 1;
    multiply_transposed(&product, cost);
}

static void multiply_bytes(const struct node_facts *node, struct cost *cost)
{
    multiply_by(node, cost, size_at(node->inputs.items, 0), (struct operand){"q8", 8});
}

/* The number of bits is an attribute, and the profile has none of those. */
static void multiply_blocks(const struct node_facts *node, struct cost *cost)
{
    struct node_facts product = *node;
    product.inputs.count = 1;
    multiply_by(&product, cost, size_at(node->inputs.items, 0), (struct operand){"", UNKNOWN});
}

/* Each output takes one filter, and the weight's outermost dimension counts the filters. */
static void convolve(const struct node_facts *node, struct cost *cost)
{
    const struct operand *weight = &node->inputs.items[1];
    if (node->inputs.count < 2 || weight->rank < 3 || weight->sizes[0] == 0) {
        cost->flops = cost->bytes = UNKNOWN;
        return;
    }
    cost->flops = 2 * weight->elements / weight->sizes[0] * node->outputs.items->elements;
    cost->weight = *weight;
    cost->weight_bytes = bytes_of(weight);
}

static void reduce(const struct node_facts *node, struct cost *cost)
{
    cost->flops = node->inputs.items->elements;
}

/* It reads no more than it writes, however large its input. */
static void select_values(const struct node_facts *node, struct cost *cost)
{
    cost->bytes = 2 * node->output_bytes;
}

static void only_write(const struct node_facts *node, struct cost *cost)
{
    cost->bytes = node->output_bytes;
}

/* The output is mostly the input's memory, but the profile does not say when. */
static void view(const struct node_facts *node, struct cost *cost)
{
    cost->bytes = UNKNOWN;
}

/* An exponential or a square root counts as one operation, as it does for ggml. */
static const struct rule {
    const char *ops;
    int flops_per_output;
    void (*adjust)(const struct node_facts *node, struct cost *cost);
} rules[] = {
    {" Add Sub Mul Div Pow Sqrt Reciprocal Neg Abs Exp Log Erf Tanh Sin Cos Relu LeakyRelu Equal "
     "Less Greater LessOrEqual GreaterOrEqual Not And Or Where ",
     1},
    {" MatMul ", 0, multiply},
    {" Reshape Squeeze Unsqueeze Flatten Identity ", 0, view},
    {" Transpose Concat Split Cast Expand Tile Pad ReorderInput ReorderOutput MemcpyFromHost "
     "MemcpyToHost ",
     0},
    {" Gather Slice ", 0, select_values},
    {" Shape Size ConstantOfShape Range ", 0, only_write},
    {" FusedMatMul ", 0, multiply_transposed},
    {" Gemm FusedGemm ", 0, multiply_and_add},
    {" MatMulInteger MatMulIntegerToFloat DynamicQuantizeMatMul QLinearMatMul ", 0, multiply_bytes},
    {" MatMulNBits ", 0, multiply_blocks},
    {" Conv FusedConv ConvInteger ", 0, convolve},
    {" ReduceSum ReduceMean ReduceMax ReduceMin GlobalAveragePool GlobalMaxPool ArgMax ", 0,
     reduce},
    {" Clip BatchNormalization ", 2},
    {" Sigmoid ", 3},
    {" QuickGelu SimplifiedLayerNormalization RMSNormalization ", 4},
    {" Softmax Gelu SkipSimplifiedLayerNormalization ", 5},
    {" BiasGelu ", 6},
    {" LayerNormalization ", 7},
    {" FastGelu SkipLayerNormalization ", 8},
};

static const struct rule *rule_for(struct text op)
{
    char word[64] = " ";
    if (op.size + sizeof "  " > sizeof word)
        return NULL;
    *(char *)mempcpy(word + 1, op.bytes, op.size) = ' ';
    for (const struct rule *rule = rules; rule < rules + COUNT_OF(rules); rule++) {
        if (strstr(rule->ops, word))
            return rule;
    }
    return NULL;
}

/* An op without a rule may have packed weights, so not even its bytes are known. */
struct cost cost_of(const struct node_facts *node)
{
    struct cost cost = {UNKNOWN, UNKNOWN, .weight_bytes = UNKNOWN};
    const struct rule *rule = rule_for(node->op);
    if (!rule || node->inputs.count == 0 || node->outputs.count == 0 ||
        node->activation_bytes < 0 || node->constant_bytes < 0 || node->output_bytes < 0)
        return cost;
    cost.flops = rule->flops_per_output * node->outputs.items->elements;
    cost.bytes = node->activation_bytes + node->constant_bytes + node->output_bytes;
    if (rule->adjust)
        rule->adjust(node, &cost);
    return cost;
}
