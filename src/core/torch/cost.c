/* docs/pytorch.md states these rules. Products count as torch.utils.flop_counter counts them. */
#include "core/torch/cost.h"

static const struct {
    const char *name;
    int64_t size;
} types[] = {
    {"u8", 1},  {"i8", 1},  {"i16", 2}, {"i32", 4},  {"i64", 8},       {"f16", 2},
    {"f32", 4}, {"f64", 8}, {"c32", 4}, {"c64", 8},  {"c128", 16},     {"bool", 1},
    {"q8", 1},  {"q8", 1},  {"q32", 4}, {"bf16", 2}, [23] = {"f8", 1}, {"f8", 1},
    {"f8", 1},  {"f8", 1},  {"u16", 2}, {"u32", 4},  {"u64", 8},
};

enum rule {
    RULE_UNKNOWN,
    RULE_LINEAR,      /* input, weight */
    RULE_PRODUCT,     /* left, right */
    RULE_ADD_PRODUCT, /* bias, left, right */
    RULE_CONVOLUTION, /* input, weight */
    RULE_ATTENTION,   /* Q, K, V */
    RULE_EACH,        /* one operation for each value that it reads or writes, whichever are more */
    RULE_COPY,        /* it reads as much as it writes */
    RULE_FILL
};

/* Without "aten::", and without the _ of an op that works in place. */
static const char *const ops_by_rule[] = {
    [RULE_LINEAR] = " linear ",
    [RULE_PRODUCT] = " mm bmm matmul ",
    [RULE_ADD_PRODUCT] = " addmm baddbmm ",
    [RULE_CONVOLUTION] = " conv1d conv2d conv3d ",
    [RULE_ATTENTION] = " scaled_dot_product_attention _scaled_dot_product_flash_attention_for_cpu ",
    [RULE_EACH] = " add sub rsub mul div neg abs pow sqrt rsqrt exp log sin cos tanh erf sigmoid "
                  "relu gelu silu clamp where masked_fill eq ne lt le gt ge min max sum mean "
                  "cumsum softmax log_softmax layer_norm rms_norm batch_norm group_norm "
                  "max_pool2d adaptive_avg_pool2d ",
    [RULE_COPY] = " to _to_copy copy clone contiguous reshape flatten cat stack embedding index "
                  "index_select gather repeat pad ",
    [RULE_FILL] = " arange zeros ones full fill zero zeros_like ones_like full_like ",
};

static bool is_known(int64_t type)
{
    return type >= 0 && (size_t)type < COUNT_OF(types) && types[type].name;
}

const char *torch_type_name(int64_t type)
{
    return is_known(type) ? types[type].name : "";
}

static int64_t times(int64_t a, int64_t b)
{
    int64_t product = 0;
    return a < 0 || b < 0 || __builtin_mul_overflow(a, b, &product) ? UNKNOWN : product;
}

static int64_t plus(int64_t a, int64_t b)
{
    int64_t sum = 0;
    return a < 0 || b < 0 || __builtin_add_overflow(a, b, &sum) ? UNKNOWN : sum;
}

static int64_t size_at(const struct torch_tensor *tensor, size_t axis)
{
    return tensor->shape[axis] < 0 ? 1 : tensor->shape[axis];
}

static int64_t elements_from(const struct torch_tensor *tensor, size_t axis)
{
    int64_t count = 1;
    for (; axis < TORCH_DIMENSIONS; axis++)
        count = times(count, size_at(tensor, axis));
    return count;
}

int64_t torch_elements(const struct torch_tensor *tensor)
{
    return elements_from(tensor, 0);
}

static int64_t value_size(const struct torch_tensor *tensor)
{
    return is_known(tensor->type) ? types[tensor->type].size : UNKNOWN;
}

int64_t torch_bytes(const struct torch_tensor *tensor)
{
    return times(torch_elements(tensor), value_size(tensor));
}

static enum rule rule_for(const char *op)
{
    char word[64] = " ";
    size_t size = starts_with(op, "aten::") ? strlen(op += strlen("aten::")) : 0;
    if (size == 0 || size + sizeof "  " > sizeof word)
        return RULE_UNKNOWN;
    size -= op[size - 1] == '_';
    *(char *)mempcpy(word + 1, op, size) = ' ';
    for (enum rule rule = RULE_LINEAR; rule <= RULE_FILL; rule++) {
        if (strstr(ops_by_rule[rule], word))
            return rule;
    }
    return RULE_UNKNOWN;
}

/* How many values a product gives, and how many multiplications each of them takes. */
struct product {
    int64_t values;
    int64_t depth;
};

static struct product product_of(const struct torch_tensor *left, const struct torch_tensor *right)
{
    int64_t values = times(size_at(left, 1), right->shape[1] < 0 ? 1 : size_at(right, 0));
    for (size_t axis = 2; axis < TORCH_DIMENSIONS; axis++)
        values = times(values, MAX(size_at(left, axis), size_at(right, axis)));
    return (struct product){values, size_at(left, 0)};
}

static struct product product_in(enum rule rule, const struct torch_call *call)
{
    const struct torch_tensor *in = call->inputs;
    size_t count = call->input_count;
    int64_t written = call->has_output ? torch_elements(&call->output) : UNKNOWN;
    if (rule == RULE_LINEAR && count >= 2)
        return (struct product){times(elements_from(in, 1), size_at(&in[1], 1)), size_at(in, 0)};
    if (rule == RULE_PRODUCT && count >= 2)
        return product_of(&in[0], &in[1]);
    if (rule == RULE_ADD_PRODUCT && count >= 3)
        return product_of(&in[1], &in[2]);
    /* Each output value of attention takes a score and a weighted sum for each key. */
    if (rule == RULE_ATTENTION && count >= 3 && size_at(in, 0) == size_at(&in[2], 0))
        return (struct product){torch_elements(in), times(2, size_at(&in[1], 1))};
    return (struct product){rule == RULE_CONVOLUTION && count >= 2 ? written : UNKNOWN, UNKNOWN};
}

/* A filter's values: all of the weight but its outermost dimension. That of conv3d has five, so
 * its outer two are known only as their product. */
static int64_t filter_size(const char *op, const struct torch_tensor *weight)
{
    if (ends_with(text_of(op), "3d"))
        return UNKNOWN;
    int64_t size = times(size_at(weight, 0), size_at(weight, 1));
    return weight->shape[3] < 0 ? size : times(size, size_at(weight, 2));
}

static void add_costs(const char *op, const struct torch_call *call, struct shape_event *event)
{
    enum rule rule = rule_for(op);
    int64_t written = call->has_output ? torch_bytes(&call->output) : UNKNOWN;
    int64_t most = call->has_output ? torch_elements(&call->output) : UNKNOWN;
    int64_t read = 0;
    for (size_t i = 0; i < call->input_count; i++) {
        read = plus(read, torch_bytes(&call->inputs[i]));
        most = most < 0 ? most : MAX(most, torch_elements(&call->inputs[i]));
    }
    if (call->is_view) {
        event->flops = event->bytes = 0;
    } else if (rule == RULE_COPY || rule == RULE_FILL) {
        event->flops = 0;
        event->bytes = times(written, rule == RULE_COPY ? 2 : 1);
    } else if (rule == RULE_EACH) {
        event->flops = most;
        event->bytes = plus(read, written);
    } else if (rule != RULE_UNKNOWN) {
        struct product product = product_in(rule, call);
        if (rule == RULE_CONVOLUTION && product.values >= 0)
            product.depth = filter_size(op, &call->inputs[1]);
        event->flops = times(2, times(product.values, product.depth));
        if (!call->has_output && product.values >= 0)
            written = times(product.values, value_size(call->inputs));
        event->bytes = plus(read, written);
    }
}

struct shape_event torch_shape_event(const char *op, const struct torch_call *call,
                                     struct torch_shape_room *room)
{
    char *end = room->types;
    for (size_t i = 0; i < call->input_count; i++) {
        end = stpcpy(stpcpy(end, i ? " " : ""), torch_type_name(call->inputs[i].type));
        memcpy(&room->shapes[i * TORCH_DIMENSIONS], call->inputs[i].shape,
               sizeof call->inputs->shape);
    }
    struct shape_event event = {
        text_of(call->has_output ? torch_type_name(call->output.type) : ""),
        {call->output.shape, call->has_output ? TORCH_DIMENSIONS : 0},
        {room->types, (size_t)(end - room->types)},
        {room->shapes, call->input_count * TORCH_DIMENSIONS},
        UNKNOWN,
        UNKNOWN,
        UNKNOWN,
        UNKNOWN,
    };
    add_costs(op, call, &event);
    return event;
}
