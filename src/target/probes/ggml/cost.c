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
    cost->flops = 2 * node->sources[0]->shape[0] * tensor_elements(node);
}

/* Only the chosen experts are read. With several tokens this is the most that they can choose. */
static void multiply_by_experts(const struct ggml_tensor *node, struct cost *cost)
{
    const struct ggml_tensor *weights = node->sources[0];
    int64_t experts = MAX(weights->shape[2], 1);
    int64_t unused = experts - MIN(tensor_elements(node->sources[2]), experts);
    multiply(node, cost);
    cost->bytes -= tensor_bytes(weights) / experts * unused;
}

static void outer_product(const struct ggml_tensor *node, struct cost *cost)
{
    cost->flops = 2 * node->sources[0]->shape[1] * tensor_elements(node);
}

/* Both products, over the whole window: masked positions count. */
static void attend(const struct ggml_tensor *node, struct cost *cost)
{
    cost->flops = 2 * node->sources[1]->shape[1] *
                  (tensor_elements(node->sources[0]) + tensor_elements(node));
}

static void get_rows(const struct ggml_tensor *node, struct cost *cost)
{
    const struct ggml_tensor *table = node->sources[0];
    cost->bytes += bytes_of(table->type, tensor_elements(node)) - tensor_bytes(table);
}

/* The output is the whole cache, of which a few rows are written. */
static void set_rows(const struct ggml_tensor *node, struct cost *cost)
{
    cost->bytes = tensor_bytes(node->sources[0]) + tensor_bytes(node->sources[1]) +
                  bytes_of(node->type, tensor_elements(node->sources[0]));
}

/* The second source is the destination. */
static void copy(const struct ggml_tensor *node, struct cost *cost)
{
    cost->bytes = tensor_bytes(node->sources[0]) + tensor_bytes(node);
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
    {"RMS_NORM", 3, 0, NULL},
    {"ROPE", 3, 0, NULL},
    {"SIGMOID", 3, 0, NULL},
    {"SILU", 3, 0, NULL},
    {"SWIGLU", 4, 0, NULL},
    {"NORM", 5, 0, NULL},
    {"SOFT_MAX", 5, 0, NULL},
    {"GELU", 8, 0, NULL},
    {"GEGLU", 9, 0, NULL},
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
        cost.bytes += tensor_bytes(node->sources[i]);
    int sources = 0;
    while (sources < GGML_SOURCES && node->sources[sources])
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

struct cost cost_of_fused(const struct ggml_tensor *first, const struct ggml_tensor *second)
{
    struct cost a = cost_of(first);
    struct cost b = cost_of(second);
    return (struct cost){
        .flops = a.flops == UNKNOWN || b.flops == UNKNOWN ? UNKNOWN : a.flops + b.flops,
        .bytes = a.bytes + b.bytes - 2 * tensor_bytes(first),
    };
}
