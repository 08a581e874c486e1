/* Lists a graph's nodes, and finds what each one reads. */
#include "target/probes/ggml/graph.h"

#include <stdlib.h>

#include "core/format/events.h"
#include "target/probes/ggml/contents.h"
#include "target/probes/ggml/token_axes.h"
#include "target/probes/interpose/registry.h"

enum {
    HALF_A_TENSOR = 168 /* in bytes, in upstream's layout */
};

/* A node under its tensor; or under a cache, the node that wrote to it last. */
struct graph_slot {
    const struct ggml_tensor *tensor;
    uint32_t node;
};

/* A graph's tensors lie one after another, so a walk through them is one through the slots. */
static struct graph_slot *slot_of(const struct graph *graph, const struct ggml_tensor *tensor)
{
    for (size_t at = (uintptr_t)tensor / HALF_A_TENSOR;; at++) {
        struct graph_slot *slot = &graph->slots[at & (graph->slot_count - 1)];
        if (!slot->tensor || slot->tensor == tensor)
            return slot;
    }
}

const struct graph_node *graph_find(const struct graph *graph, const struct ggml_tensor *tensor)
{
    const struct graph_slot *slot = slot_of(graph, tensor);
    return slot->tensor && graph->nodes[slot->node].tensor == tensor ? &graph->nodes[slot->node]
                                                                     : NULL;
}

const struct ggml_tensor *behind_views(const struct ggml_tensor *tensor)
{
    while (tensor_is_view(tensor) && (tensor_sources(tensor)[0] || tensor_viewed(tensor)))
        tensor = tensor_sources(tensor)[0] ? tensor_sources(tensor)[0] : tensor_viewed(tensor);
    return tensor;
}

bool op_is_among(const struct graph_node *node, const char *ops)
{
    size_t size = strlen(node->op);
    for (const char *at = ops; size > 0 && (at = strstr(at + 1, node->op));) {
        if (at[-1] == ' ' && at[size] == ' ')
            return true;
    }
    return false;
}

static bool holds_values(const struct ggml_tensor *tensor)
{
    const char *type = ggml.type_name(tensor->type);
    bool is_integer = type[0] == 'i' && type[1] != 'q';
    return !is_integer && tensor_elements(tensor) > 0 && !tensor_is_weight(tensor);
}

static struct graph_node *add_node(struct graph *graph, const struct ggml_tensor *tensor)
{
    struct graph_node *node = &graph->nodes[graph->count];
    *node = (struct graph_node){tensor, UNKNOWN, .op = ggml.op_desc(tensor)};
    memset(node->inputs, 0xFF, sizeof node->inputs);
    *slot_of(graph, tensor) = (struct graph_slot){tensor, (uint32_t)graph->count++};
    return node;
}

static void add_inputs(struct graph *graph, const struct ggml_tensor *reader)
{
    for (int i = 0; i < GGML_SOURCES; i++) {
        const struct ggml_tensor *source =
            tensor_sources(reader)[i] ? behind_views(tensor_sources(reader)[i]) : NULL;
        if (source && tensor_is_input(source) && holds_values(source) &&
            !slot_of(graph, source)->tensor)
            add_node(graph, source)->is_input = true;
    }
}

static void add_computed(struct graph *graph, const struct ggml_tensor *tensor)
{
    struct graph_node *node = add_node(graph, tensor);
    bool is_in_cache = tensor_viewed(tensor) && !graph_find(graph, tensor_viewed(tensor));
    node->writes_cache = is_in_cache && op_is_among(node, " SET_ROWS CPY ");
    for (int i = 0; i < GGML_SOURCES; i++) {
        const struct ggml_tensor *source =
            tensor_sources(tensor)[i] ? behind_views(tensor_sources(tensor)[i]) : NULL;
        /* A copy has its destination among its sources. */
        if (!source || source == tensor || (node->writes_cache && source == tensor_viewed(tensor)))
            continue;
        const struct graph_slot *slot = slot_of(graph, source);
        if (slot->tensor)
            node->inputs[i] = slot->node;
        else
            node->reads_unseen |= holds_values(source);
    }
    if (is_in_cache)
        *slot_of(graph, tensor_viewed(tensor)) =
            (struct graph_slot){tensor_viewed(tensor), (uint32_t)(graph->count - 1)};
}

static bool make_room(struct graph *graph, struct ggml_graph *source)
{
    size_t most = 0;
    for (int i = 0; i < graph->size; i++) {
        const struct ggml_tensor *tensor = ggml.graph_node(source, i);
        most++;
        for (int k = 0; k < GGML_SOURCES; k++)
            most += tensor_sources(tensor)[k] &&
                    tensor_is_input(behind_views(tensor_sources(tensor)[k]));
    }
    size_t slots = MAX(graph->slot_count, 1);
    while (slots <= 4 * most) /* a node takes two at most */
        slots *= 2;
    if (!RESERVE(graph->nodes, graph->capacity, most))
        return false;
    size_t slot_capacity = graph->slot_count;
    if (!RESERVE(graph->slots, slot_capacity, slots))
        return false;
    graph->slot_count = slots;
    memset(graph->slots, 0, slots * sizeof *graph->slots);
    return true;
}

bool graph_describe(struct graph *graph, struct ggml_graph *source)
{
    if (graph->described == source && graph->size == ggml.graph_n_nodes(source))
        return true;
    graph_forget(graph);
    graph->size = ggml.graph_n_nodes(source);
    graph->count = graph->told_count = 0;
    if (!make_room(graph, source))
        return false;
    for (int i = 0; i < graph->size; i++) {
        if (tensor_is_computed(ggml.graph_node(source, i)))
            add_inputs(graph, ggml.graph_node(source, i));
    }
    graph->input_count = graph->count;
    for (int i = 0; i < graph->size; i++) {
        if (tensor_is_computed(ggml.graph_node(source, i)))
            add_computed(graph, ggml.graph_node(source, i));
    }
    find_token_axes(graph);
    find_contents(graph);
    graph->described = source;
    return true;
}

void graph_free(struct graph *graph)
{
    free(graph->nodes);
    free(graph->slots);
}
