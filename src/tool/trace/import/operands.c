/* Gives an imported op its name, weight and costs, from the lists of its inputs. */
#include "tool/trace/import/operands.h"

#include <ctype.h>
#include <inttypes.h>

enum {
    MOST_RANK = 16
};

/* As C++ spells them, by the numbers of c10::ScalarType. */
static const char *const type_names[] = {
    "unsigned char",
    "signed char",
    "short int",
    "int",
    "long int",
    "c10::Half",
    "float",
    "double",
    "c10::complex<c10::Half>",
    "c10::complex<float>",
    "c10::complex<double>",
    "bool",
    "c10::qint8",
    "c10::quint8",
    "c10::qint32",
    "c10::BFloat16",
    [23] = "c10::Float8_e5m2",
    "c10::Float8_e4m3fn",
    "c10::Float8_e5m2fnuz",
    "c10::Float8_e4m3fnuz",
    "short unsigned int",
    "unsigned int",
    "long unsigned int",
};

/* Which of an op's tensors is its weight, if that has at least two dimensions. */
static const struct {
    const char *op;
    size_t input;
} weights[] = {
    {"aten::linear", 1},           {"aten::addmm", 2},        {"aten::embedding", 0},
    {"aten::conv1d", 1},           {"aten::conv2d", 1},       {"aten::conv3d", 1},
    {"aten::convolution", 1},      {"aten::_convolution", 1}, {"aten::conv_transpose1d", 1},
    {"aten::conv_transpose2d", 1},
};

struct tensor {
    int64_t type;
    int64_t sizes[MOST_RANK];
    size_t rank;
};

/* Clang says "long" and "short" where GCC adds "int". */
static int64_t type_named(struct text name)
{
    for (size_t i = 0; name.size > 0 && i < COUNT_OF(type_names); i++) {
        const char *known = type_names[i];
        if (known && strncmp(known, name.bytes, name.size) == 0 &&
            (!known[name.size] || strcmp(known + name.size, " int") == 0))
            return (int64_t)i;
    }
    return UNKNOWN;
}

/* Moves past the next item of a list, which may be a list itself. */
static struct text next_item(const char **at)
{
    const char *start = *at;
    size_t depth = 0;
    for (; **at && **at != '\n' && (depth > 0 || (**at != ',' && **at != ']')); ++*at)
        depth += **at == '[' ? 1 : **at == ']' ? (size_t)-1 : 0;
    struct text item = {start, (size_t)(*at - start)};
    *at += **at == ',';
    return item;
}

/* False unless it is a list of sizes. */
static bool read_sizes(struct tensor *tensor, struct text list)
{
    const char *at = list.bytes + 1;
    for (tensor->rank = 0; list.size > 0 && isdigit((unsigned char)*at); at += *at == ',') {
        if (tensor->rank == MOST_RANK)
            return false;
        tensor->sizes[tensor->rank++] = strtoll(at, (char **)&at, 10);
    }
    return list.size > 0 && list.bytes[0] == '[' && *at == ']';
}

static void take_weight(struct shaped_op *shaped, struct text op, const struct tensor *tensor)
{
    for (size_t i = 0; tensor->rank >= 2 && i < COUNT_OF(weights); i++) {
        if (weights[i].input != shaped->call.input_count || !text_equal(op, text_of(weights[i].op)))
            continue;
        for (size_t k = 0; k < tensor->rank; k++)
            append_format(&shaped->weight, "%s%" PRId64, k ? "x" : "", tensor->sizes[k]);
        shaped->weight_type = torch_type_name(tensor->type);
        shaped->weight_input = weights[i].input;
    }
}

static void name_operand(struct shaped_op *shaped, const char *type, struct text sizes)
{
    string_builder *name = &shaped->name;
    append(name, text_of(name->items[name->count - 1] == '(' ? "" : ", "));
    append(name, text_of(type));
    append(name, sizes);
}

/* A scalar has no sizes either, but then no tensor's type. The tensors of a list have no types. */
static void add_operand(struct shaped_op *shaped, struct text op, struct text sizes,
                        struct text type)
{
    struct tensor tensor = {type_named(type)};
    if (tensor.type < 0 && sizes.size <= strlen("[]"))
        return;
    name_operand(shaped, torch_type_name(tensor.type), sizes);
    struct torch_call *call = &shaped->call;
    if (!read_sizes(&tensor, sizes) || call->input_count == TORCH_MOST_INPUTS)
        return;
    take_weight(shaped, op, &tensor);
    call->inputs[call->input_count++] = torch_tensor_of(tensor.type, tensor.sizes, tensor.rank);
}

void shaped_op_make(struct shaped_op *shaped, struct text op, const char *operands)
{
    shaped->name.count = shaped->weight.count = shaped->call.input_count = 0;
    shaped->weight_type = "";
    append(&shaped->name, op);
    append(&shaped->name, text_of("("));
    const char *sizes = operands + (*operands == '[');
    const char *types = strchrnul(operands, '\n');
    types += starts_with(types, "\n[") ? strlen("\n[") : 0;
    while (*sizes && *sizes != '\n' && *sizes != ']') {
        struct text own = next_item(&sizes);
        add_operand(shaped, op, own, next_item(&types));
    }
    append(&shaped->name, text_of(")"));
    shaped->shape = torch_shape_event(op.bytes, &shaped->call, &shaped->room);
    if (shaped->weight.count > 0) {
        shaped->shape.parameters = torch_elements(&shaped->call.inputs[shaped->weight_input]);
        shaped->shape.weight_bytes = torch_bytes(&shaped->call.inputs[shaped->weight_input]);
    }
}
