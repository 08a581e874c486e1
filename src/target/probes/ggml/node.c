/* Describes graph nodes. */
#include "target/probes/ggml/node.h"

#include <ctype.h>
#include <stdio.h>

#include "core/hash.h"
#include "target/probes/ggml/cost.h"
#include "target/probes/ggml/whisper.h"
#include "target/recorder/recorder.h"

enum {
    MAX_JOINED = 512
};

static THREAD_LOCAL uint32_t shapes_told;

static struct text name_of(const struct ggml_tensor *tensor)
{
    return text_of(tensor_name(tensor));
}

const struct ggml_tensor *weight_of(const struct ggml_tensor *node)
{
    for (int i = 0; i < GGML_SOURCES; i++) {
        const struct ggml_tensor *source = tensor_sources(node)[i];
        if (source && tensor_is_weight(source))
            return tensor_viewed(source) ? tensor_viewed(source) : source;
    }
    return NULL;
}

/* The nodes that run as one. */
struct members {
    const struct ggml_tensor *nodes[MOST_FUSED];
    size_t count;
};

static void list_members(struct node node, struct members *members)
{
    members->nodes[0] = node.tensor;
    members->nodes[1] = node.fused;
    members->count = node.fused ? 2 : 1;
    for (size_t i = 0; node.further && node.further[i] && members->count < MOST_FUSED; i++)
        members->nodes[members->count++] = node.further[i];
}

/* The first weight, and any more that are multiplied by, as a gate's is beside the up's. */
static void list_weights(const struct members *members, struct members *weights)
{
    weights->count = 0;
    for (size_t i = 0; i < members->count; i++) {
        const struct ggml_tensor *weight = weight_of(members->nodes[i]);
        if (weight &&
            (weights->count == 0 || starts_with(ggml.op_desc(members->nodes[i]), "MUL_MAT")))
            weights->nodes[weights->count++] = weight;
    }
}

static struct text joined(const struct members *members,
                          const char *(*word)(const struct ggml_tensor *), char room[MAX_JOINED])
{
    room[0] = '\0';
    for (size_t i = 0, used = 0; i < members->count && used < MAX_JOINED; i++)
        used += (size_t)snprintf(room + used, MAX_JOINED - used, "%s%s", i ? "+" : "",
                                 word(members->nodes[i]));
    return text_of(room);
}

/* The number after `prefix` in a name, if one of `ends` or the name's end follows it. */
static int64_t number_after(const struct ggml_tensor *tensor, const char *prefix, const char *ends)
{
    enum {
        MAX_DIGITS = 6
    };
    struct text name = name_of(tensor);
    const char *end = name.bytes + name.size;
    size_t length = strlen(prefix);
    for (const char *at = name.bytes; (at = memmem(at, (size_t)(end - at), prefix, length));) {
        at += length;
        const char *digits = at;
        int64_t number = 0;
        for (; at < end && at - digits < MAX_DIGITS && isdigit((unsigned char)*at); at++)
            number = number * 10 + (*at - '0');
        if (at > digits && (at == end || strchr(ends, *at)))
            return number;
    }
    return UNKNOWN;
}

static int64_t layer_of(const struct ggml_tensor *node, const struct ggml_tensor *weight,
                        int64_t previous)
{
    if (whisper_is_computing())
        return whisper_layer_of(node, previous);
    /* All layers of a T5 use the first one's bias by position. */
    bool is_own = weight && !strstr(tensor_name(weight), "_rel_b.");
    int64_t layer = is_own ? number_after(weight, "blk.", ".") : UNKNOWN;
    if (layer == UNKNOWN)
        layer = number_after(node, "-", " ");
    if (layer == UNKNOWN)
        layer = number_after(node, "_l", " "); /* cache_k_l3 (view) */
    bool is_unnamed = ggml_graphs_are_bare || tensor_name(node)[0] == '\0' ||
                      tensor_name(node)[0] == ' ' || starts_with(tensor_name(node), "node_");
    /* The output's norm and product follow the last layer, even in a graph that names nothing. */
    is_unnamed &= !weight || !starts_with(tensor_name(weight), "output");
    /* A recurrent state is cleared in a sequence's first graph alone, but read in every one. */
    if (layer == UNKNOWN && is_unnamed && tensor_sources(node)[0])
        layer = number_after(tensor_sources(node)[0], "_l", " ");
    return layer == UNKNOWN && is_unnamed ? previous : layer;
}

int64_t layer_of_norm(const struct ggml_tensor *node, const struct ggml_tensor *next,
                      int64_t previous)
{
    bool is_scaled =
        ends_with(text_of(ggml.op_desc(node)), "NORM") && tensor_sources(next)[0] == node;
    return is_scaled ? layer_of(next, weight_of(next), previous) : previous;
}

uint32_t node_define(struct node node, const char *backend, int64_t *layer)
{
    struct members members;
    struct members weights;
    list_members(node, &members);
    list_weights(&members, &weights);
    const struct ggml_tensor *output = members.nodes[members.count - 1];
    const struct ggml_tensor *weight = weights.count > 0 ? weights.nodes[0] : NULL;
    char ops[MAX_JOINED];
    char names[MAX_JOINED];
    *layer = layer_of(output, weight, *layer);
    struct node_event event = {
        .name = name_of(output),
        .op = node.fused ? joined(&members, ggml.op_desc, ops) : text_of(ggml.op_desc(output)),
        .layer = *layer,
        .weight = weights.count == 1 ? name_of(weight) : joined(&weights, tensor_name, names),
        .weight_type = text_of(weight ? ggml.type_name(weight->type) : ""),
        .backend = text_of(backend),
        .model = recorder_model_at_work(),
    };
    int64_t parameters[COUNT_OF(node.tensor->op_parameters)];
    event.parameters.items = parameters;
    for (size_t i = 0; recorder_session()->tensors && i < COUNT_OF(parameters); i++) {
        parameters[i] = node.tensor->op_parameters[i];
        event.parameters.count = parameters[i] ? i + 1 : event.parameters.count;
    }
    return recorder_define(EVENT_NODE, &event);
}

uint64_t node_fingerprint(const struct ggml_tensor *tensor)
{
    const struct ggml_tensor *weight = weight_of(tensor);
    uint64_t parts[] = {
        hash_bytes(tensor_name(tensor), name_of(tensor).size),
        (uintptr_t)ggml.op_desc(tensor),
        weight ? hash_bytes(tensor_name(weight), name_of(weight).size) + (uint64_t)weight->type : 0,
        recorder_session()->tensors
            ? hash_bytes(tensor->op_parameters, sizeof tensor->op_parameters)
            : 0,
    };
    return hash_bytes(parts, sizeof parts);
}

/* The output first, then the inputs. */
struct operands {
    size_t count;
    int64_t shapes[1 + 2 * GGML_SOURCES][GGML_DIMENSIONS];
    int types[1 + 2 * GGML_SOURCES];
};

static void add_operand(struct operands *operands, const struct ggml_tensor *tensor)
{
    memcpy(operands->shapes[operands->count], tensor->shape, sizeof tensor->shape);
    operands->types[operands->count++] = tensor->type;
}

static bool is_member(const struct members *members, const struct ggml_tensor *tensor)
{
    for (size_t i = 0; i < members->count; i++) {
        if (members->nodes[i] == tensor)
            return true;
    }
    return false;
}

static void list_operands(const struct members *members, struct operands *operands)
{
    operands->count = 0;
    add_operand(operands, members->nodes[members->count - 1]);
    for (size_t m = 0; m < members->count; m++) {
        for (int i = 0; i < GGML_SOURCES && operands->count < COUNT_OF(operands->types); i++) {
            const struct ggml_tensor *source = tensor_sources(members->nodes[m])[i];
            if (source && (m == 0 || !is_member(members, source)))
                add_operand(operands, source);
        }
    }
}

/* Returns whether they were news. */
static bool tell_shape(struct node node, uint32_t id, int64_t experts_used)
{
    struct members members;
    struct operands operands;
    list_members(node, &members);
    list_operands(&members, &operands);
    uint64_t hash = hash_bytes(operands.shapes, operands.count * sizeof *operands.shapes) ^
                    hash_bytes(operands.types, operands.count * sizeof *operands.types);
    if (!recorder_shape_is_news(id, hash + (uint64_t)experts_used))
        return false;

    char types[256];
    size_t size = 0;
    for (size_t i = 1; i < operands.count; i++) {
        struct text type = text_of(ggml.type_name(operands.types[i]));
        if (size + type.size + 1 > sizeof types)
            break;
        if (size > 0)
            types[size++] = ' ';
        memcpy(types + size, type.bytes, type.size);
        size += type.size;
    }
    struct cost cost = node.fused          ? cost_of_fused(members.nodes, members.count)
                       : experts_used >= 0 ? cost_of_routed(node.tensor, experts_used)
                                           : cost_of(node.tensor);
    struct members weights;
    list_weights(&members, &weights);
    int64_t parameters = 0;
    int64_t weight_bytes = 0;
    for (size_t i = 0; i < weights.count; i++) {
        parameters += tensor_elements(weights.nodes[i]);
        weight_bytes += tensor_bytes(weights.nodes[i]);
    }
    EMIT(SHAPE, shape, id, .output_type = text_of(ggml.type_name(operands.types[0])),
         .output_shape = {operands.shapes[0], GGML_DIMENSIONS}, .input_types = {types, size},
         .input_shapes = {operands.shapes[1], (operands.count - 1) * GGML_DIMENSIONS},
         .flops = cost.flops, .bytes = cost.bytes, .parameters = parameters,
         .weight_bytes = weight_bytes);
    return true;
}

void node_tell_shape(struct node node, uint32_t id)
{
    shapes_told += tell_shape(node, id, UNKNOWN);
}

/* Such a node is looked at in every pass, so its news need not unsettle the others. */
void node_tell_routed_shape(const struct ggml_tensor *node, uint32_t id, int64_t experts_used)
{
    tell_shape((struct node){node, NULL}, id, experts_used);
}

uint64_t node_shapes_version(void)
{
    return (uint64_t)recorder_epoch() << 32 | shapes_told;
}
