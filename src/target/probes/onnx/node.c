/* Works out a node's layer, weight and backend, and records them with its shapes. */
#include "target/probes/onnx/node.h"

#include <ctype.h>
#include <inttypes.h>

#include "core/hash.h"
#include "core/torch/cost.h"
#include "target/probes/onnx/cost.h"
#include "target/recorder/recorder.h"

enum {
    DIMENSIONS = TORCH_DIMENSIONS,
    LONGEST_TYPE = sizeof "bool",
    LONGEST_LABEL = MOST_RANK * sizeof "9223372036854775807x",
    MOST_LAYER_DIGITS = 6
};

/* PyTorch's exporter names a node for its module: /encoder/layer.3/attention/self/query/MatMul. */
struct place {
    int64_t layer;
    struct text within; /* what follows the layer */
};

static bool counts_layers(struct text list)
{
    static const char *const names[] = {"/layer", "/layers", "/h", "/block", "/blocks"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (ends_with(list, names[i]))
            return true;
    }
    return false;
}

/* Only the first number counts: the layers in a ResNet's stages.2/layers.0 are not the model's. */
static struct place place_of(struct text name)
{
    const char *end = name.bytes + name.size;
    for (const char *dot = name.bytes; (dot = memchr(dot, '.', (size_t)(end - dot))); dot++) {
        int64_t number = 0;
        const char *at = dot + 1;
        for (; at < end && at - dot <= MOST_LAYER_DIGITS && isdigit((unsigned char)*at); at++)
            number = number * 10 + (*at - '0');
        if (at == dot + 1 || at == end || *at != '/')
            continue;
        if (!counts_layers((struct text){name.bytes, (size_t)(dot - name.bytes)}))
            break;
        return (struct place){number, {at + 1, (size_t)(end - at - 1)}};
    }
    return (struct place){UNKNOWN, text_of("")};
}

/* The profile names no weights. One in a layer is named for its module, and others for their shape.
 */
static struct text weight_name(struct text within, const struct operand *weight,
                               char room[LONGEST_LABEL])
{
    static const char *const ops[] = {"/MatMul", "/Gemm"};
    for (size_t i = 0; weight->rank > 0 && i < COUNT_OF(ops); i++) {
        const char *op = memmem(within.bytes, within.size, ops[i], strlen(ops[i]));
        size_t size = op ? (size_t)(op - within.bytes) : 0;
        if (size == 0 || size > LONGEST_LABEL)
            continue;
        for (size_t k = 0; k < size; k++)
            room[k] = (char)(within.bytes[k] == '/' ? '.' : within.bytes[k]);
        return (struct text){room, size};
    }
    size_t size = 0;
    for (size_t i = 0; i < weight->rank; i++)
        size += (size_t)snprintf(room + size, LONGEST_LABEL - size, "%s%" PRId64, i ? "x" : "",
                                 weight->sizes[i]);
    return (struct text){room, size};
}

static bool are_sizes(const struct operands *operands)
{
    for (size_t i = 0; i < operands->count; i++) {
        const struct operand *operand = &operands->items[i];
        if (operand->elements > MOST_RANK || (!operand->is_integer && operand->rank > 1))
            return false;
    }
    return true;
}

/* ONNX Runtime keeps arithmetic on shapes on the CPU by choice, so that is no fallback. */
static struct text backend_of(const struct node_facts *facts, enum device device)
{
    bool is_for_shapes = device != DEVICE_NONE && text_equal(facts->provider, text_of("CPU")) &&
                         facts->outputs.count > 0 && are_sizes(&facts->outputs) &&
                         (are_sizes(&facts->inputs) || text_equal(facts->op, text_of("Shape")));
    return is_for_shapes ? text_of(BACKEND_FOR_SHAPES) : facts->provider;
}

static void put_shape(int64_t *shape, const struct operand *operand)
{
    struct torch_tensor folded = torch_tensor_of(0, operand->sizes, operand->rank);
    memcpy(shape, folded.shape, sizeof folded.shape);
}

static void tell_shape(uint64_t ticks, uint32_t id, const struct node_facts *facts,
                       const struct cost *cost)
{
    int64_t shapes[(1 + MOST_OPERANDS) * DIMENSIONS] = {0}; /* the output's first */
    char types[MOST_OPERANDS * LONGEST_TYPE];
    char *end = types;
    for (size_t i = 0; i < facts->inputs.count; i++) {
        end = stpcpy(stpcpy(end, i ? " " : ""), facts->inputs.items[i].type);
        put_shape(&shapes[(1 + i) * DIMENSIONS], &facts->inputs.items[i]);
    }
    bool has_output = facts->outputs.count > 0;
    if (has_output)
        put_shape(shapes, facts->outputs.items);
    size_t count = facts->inputs.count * DIMENSIONS;
    uint64_t hash = hash_bytes(shapes, (DIMENSIONS + count) * sizeof *shapes) ^
                    hash_bytes(types, (size_t)(end - types));
    if (!recorder_shape_is_news(id, hash + (uint64_t)cost->bytes))
        return;
    struct shape_event event = {text_of(has_output ? facts->outputs.items->type : ""),
                                {shapes, has_output ? DIMENSIONS : 0},
                                {types, (size_t)(end - types)},
                                {shapes + DIMENSIONS, count},
                                cost->flops,
                                cost->bytes,
                                cost->weight.rank ? cost->weight.elements : UNKNOWN,
                                cost->weight_bytes};
    recorder_emit_at(ticks, EVENT_SHAPE, id, &event);
}

void node_begin(uint64_t ticks, struct text name, const struct node_facts *facts,
                enum device device)
{
    char room[LONGEST_LABEL];
    struct cost cost = cost_of(facts);
    /* Over the time to queue the work, these would give rates that no device has. */
    if (device == DEVICE_QUEUED && !text_equal(facts->provider, text_of("CPU")))
        cost.flops = cost.bytes = UNKNOWN;
    struct place place = place_of(name);
    struct node_event node = {
        .name = name,
        .op = facts->op,
        .layer = place.layer,
        .weight = weight_name(place.within, &cost.weight, room),
        .weight_type = text_of(cost.weight.type),
        .backend = backend_of(facts, device),
        .model = recorder_model_at_work(),
    };
    uint32_t id = recorder_define(EVENT_NODE, &node);
    recorder_emit_at(ticks, EVENT_NODE_BEGIN, id, NULL);
    tell_shape(ticks, id, facts, &cost);
}
