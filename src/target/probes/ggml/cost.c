/* The rules behind a node's FLOPs and bytes. docs/llama-cpp.md explains them. */
#include "target/probes/ggml/cost.h"

#include "core/format/events.h"

static int64_t bytes_of(int type, int64_t elements)
{
    return elements / MAX(ggml.blck_size(type), 1) * (int64_t)ggml.type_size(type);
}

int64_t tensor_bytes(const struct ggml_tensor *tensor)
{
    return tensor ? bytes_of(tensor->type, tensor_elements(tensor)) : 0;
}

static void multiply(const struct ggml_tensor *node, struct cost *cost)
{
    cost->flops = 2 * tensor_sources(node)[0]->shape[0] * tensor_elements(node);
}

static int64_t expert_bytes(const struct ggml_tensor *node)
{
    return tensor_bytes(tensor_sources(node)[0]) / MAX(tensor_sources(node)[0]->shape[2], 1);
}

static int64_t most_experts_used(const struct ggml_tensor *node)
{
    return MIN(tensor_elements(tensor_sources(node)[2]), tensor_sources(node)[0]->shape[2]);
}

/* Only the chosen experts are read. With several tokens this is the most that they can choose. */
static void multiply_by_experts(const struct ggml_tensor *node, struct cost *cost)
{
    multiply(node, cost);
    cost->bytes +=
        expert_bytes(node) * most_experts_used(node) - tensor_bytes(tensor_sources(node)[0]);
}

/* One row of biases for each choice. */
static void add_by_experts(const struct ggml_tensor *node, struct cost *cost)
{
    cost->bytes -= MAX(tensor_bytes(tensor_sources(node)[1]) - tensor_bytes(node), 0);
}

/* Each output takes one channel's part of the kernel, which is the first source. */
static void convolve(const struct ggml_tensor *node, struct cost *cost)
{
    cost->flops = 2 * tensor_elements(tensor_sources(node)[0]) / MAX(node->shape[2], 1) *
                  tensor_elements(node);
}

static void convolve_states(const struct ggml_tensor *node, struct cost *cost)
{
    cost->flops = 2 * tensor_sources(node)[1]->shape[0] * tensor_elements(node);
}

/* A recurrence does a few operations on each value of its state for each token. Its output holds
 * the last state too, so the count goes by the input, which has one value for each row of that. */
static int64_t state_updates(const struct ggml_tensor *node, int input, int row)
{
    return tensor_elements(tensor_sources(node)[input]) * tensor_sources(node)[row]->shape[0];
}

/* The decay, and a multiply-add each to write and to read. */
static void scan(const struct ggml_tensor *node, struct cost *cost)
{
    const struct ggml_tensor *states = tensor_sources(node)[0];
    cost->flops = 5 * state_updates(node, 1, 0);
    /* Newer builds pass the states of all sequences, and the indexes of those that are meant. */
    if (tensor_sources(node)[6] && states->shape[3] > 0)
        cost->bytes += tensor_bytes(states) / states->shape[3] *
                       (tensor_elements(tensor_sources(node)[6]) - states->shape[3]);
}

static void attend_linearly(const struct ggml_tensor *node, struct cost *cost)
{
    cost->flops = 5 * state_updates(node, 1, 0);
}

/* A further multiply-add: for RWKV 6's bonus, or to read what the delta rule corrects. */
static void attend_with_bonus(const struct ggml_tensor *node, struct cost *cost)
{
    cost->flops = 7 * state_updates(node, 1, 0);
}

static void attend_by_delta(const struct ggml_tensor *node, struct cost *cost)
{
    cost->flops = 7 * state_updates(node, 2, 1);
}

/* Two further ones, to read the state and to write its correction. */
static void attend_with_removal(const struct ggml_tensor *node, struct cost *cost)
{
    cost->flops = 9 * state_updates(node, 3, 2);
}

static void outer_product(const struct ggml_tensor *node, struct cost *cost)
{
    cost->flops = 2 * tensor_sources(node)[0]->shape[1] * tensor_elements(node);
}

/* Both products, over the whole window: masked positions count. */
static void attend(const struct ggml_tensor *node, struct cost *cost)
{
    cost->flops = 2 * tensor_sources(node)[1]->shape[1] *
                  (tensor_elements(tensor_sources(node)[0]) + tensor_elements(node));
}

static void sum(const struct ggml_tensor *node, struct cost *cost)
{
    cost->flops = tensor_elements(tensor_sources(node)[0]);
}

static void get_rows(const struct ggml_tensor *node, struct cost *cost)
{
    const struct ggml_tensor *table = tensor_sources(node)[0];
    cost->bytes += bytes_of(table->type, tensor_elements(node)) - tensor_bytes(table);
}

/* The output is the whole cache, of which a few rows are written. */
static void set_rows(const struct ggml_tensor *node, struct cost *cost)
{
    cost->bytes = tensor_bytes(tensor_sources(node)[0]) + tensor_bytes(tensor_sources(node)[1]) +
                  bytes_of(node->type, tensor_elements(tensor_sources(node)[0]));
}

/* The second source is the destination. */
static void copy(const struct ggml_tensor *node, struct cost *cost)
{
    cost->bytes = tensor_bytes(tensor_sources(node)[0]) + tensor_bytes(node);
}

/* An exponential or a square root counts as one operation. */
static const struct rule {
    const char *op;
    int flops_per_output;
    int sources; /* that `adjust` reads */
    void (*adjust)(const struct ggml_tensor *node, struct cost *cost);
} rules[] = {
    {"MUL_MAT", 0, 1, multiply},
    {"MUL_MAT_ID", 0, 3, multiply_by_experts},
    {"ADD_ID", 1, 2, add_by_experts},
    {"CONV_2D", 0, 1, convolve},
    {"CONV_2D_DW", 0, 1, convolve},
    {"SSM_CONV", 0, 2, convolve_states},
    {"SSM_SCAN", 0, 2, scan},
    {"GATED_LINEAR_ATTN", 0, 2, attend_linearly},
    {"RWKV_WKV6", 0, 2, attend_with_bonus},
    {"GATED_DELTA_NET", 0, 3, attend_by_delta},
    {"RWKV_WKV7", 0, 4, attend_with_removal},
    {"OUT_PROD", 0, 1, outer_product},
    {"FLASH_ATTN_EXT", 0, 2, attend},
    {"GET_ROWS", 0, 1, get_rows},
    {"SET_ROWS", 0, 2, set_rows},
    {"CPY", 0, 1, copy},
    {"ADD", 1, 0, NULL},
    {"SUB", 1, 0, NULL},
    {"MUL", 1, 0, NULL},
    {"DIV", 1, 0, NULL},
    {"SCALE", 1, 0, NULL},
    {"SQR", 1, 0, NULL},
    {"SQRT", 1, 0, NULL},
    {"RELU", 1, 0, NULL},
    {"TANH", 1, 0, NULL},
    {"EXP", 1, 0, NULL},
    {"NEG", 1, 0, NULL},
    {"CLAMP", 2, 0, NULL},
    {"SOFTPLUS", 3, 0, NULL},
    {"L2_NORM", 3, 0, NULL},
    {"SUM_ROWS", 0, 1, sum},
    {"RMS_NORM", 3, 0, NULL},
    {"ROPE", 3, 0, NULL},
    {"SIGMOID", 3, 0, NULL},
    {"SILU", 3, 0, NULL},
    {"SWIGLU", 4, 0, NULL},
    {"NORM", 5, 0, NULL},
    {"SOFT_MAX", 5, 0, NULL},
    {"GELU", 8, 0, NULL},
    {"GELU_ERF", 5, 0, NULL},
    {"GELU_QUICK", 4, 0, NULL},
    {"GEGLU", 9, 0, NULL},
    {"ARGSORT", 0, 0, NULL},
    {"TOP_K", 0, 0, NULL},
    {"CONT", 0, 0, NULL},
    {"DUP", 0, 0, NULL},
    {"CONCAT", 0, 0, NULL},
    {"REPEAT", 0, 0, NULL},
    {"PAD", 0, 0, NULL},
    {"IM2COL", 0, 0, NULL},
};

struct cost cost_of(const struct ggml_tensor *node)
{
    struct cost cost = {UNKNOWN, tensor_bytes(node)};
    for (int i = 0; i < GGML_SOURCES; i++)
        cost.bytes += tensor_bytes(tensor_sources(node)[i]);
    int sources = 0;
    while (sources < GGML_SOURCES && tensor_sources(node)[sources])
        sources++;

    const char *op = ggml.op_desc(node);
    for (const struct rule *rule = rules; rule < rules + COUNT_OF(rules); rule++) {
        if (strcmp(rule->op, op) != 0 || sources < rule->sources)
            continue;
        cost.flops = rule->flops_per_output * tensor_elements(node);
        if (rule->adjust)
            rule->adjust(node, &cost);
        break;
    }
    return cost;
}

struct cost cost_of_routed(const struct ggml_tensor *node, int64_t experts_used)
{
    struct cost cost = cost_of(node);
    cost.bytes -= expert_bytes(node) * (most_experts_used(node) - experts_used);
    return cost;
}

/* The bytes that later nodes read of the first one's output. */
static int64_t handed_on(const struct ggml_tensor *const *nodes, size_t count)
{
    int64_t bytes = 0;
    for (size_t later = 1; later < count; later++) {
        for (int i = 0; i < GGML_SOURCES; i++) {
            const struct ggml_tensor *source = tensor_sources(nodes[later])[i];
            if (source && (source == nodes[0] || tensor_viewed(source) == nodes[0]))
                bytes += tensor_bytes(source);
        }
    }
    return bytes;
}

struct cost cost_of_fused(const struct ggml_tensor *const *nodes, size_t count)
{
    struct cost sum = {0};
    for (size_t i = 0; i < count; i++) {
        struct cost cost = cost_of(nodes[i]);
        int64_t read = handed_on(nodes + i, count - i);
        sum.flops =
            sum.flops == UNKNOWN || cost.flops == UNKNOWN ? UNKNOWN : sum.flops + cost.flops;
        sum.bytes += cost.bytes - (read > 0 ? read + tensor_bytes(nodes[i]) : 0);
    }
    sum.bytes = MAX(sum.bytes, 0);
    return sum;
}
