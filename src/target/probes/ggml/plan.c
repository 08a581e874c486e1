/* Describes a graph split by split, as it is first computed. */
#include "target/probes/ggml/plan.h"

#include <stdlib.h>

#include "target/probes/ggml/cost.h"
#include "target/probes/ggml/values.h"
#include "target/probes/interpose/registry.h"
#include "target/recorder/recorder.h"

enum split_kind split_kind_of(const char *backend)
{
    if (strcmp(backend, "CPU") == 0)
        return SPLIT_CPU;
    return strcmp(backend, "BLAS") == 0 && ggml.graph_add_node ? SPLIT_SERIAL : SPLIT_OPAQUE;
}

/* Older builds make the same graph anew for every token, so a node often finds its own description
 * in its place. */
static void describe_node(struct plan *plan, struct split *split, struct ggml_tensor *tensor)
{
    size_t place = split->offset + split->count++;
    struct planned_node *node = &plan->nodes[place];
    uint64_t fingerprint = node_fingerprint(tensor) ^
                           ((uint64_t)split->last_layer << 32 | split->name_id) ^
                           (uint64_t)split->model << 40;
    if (node->id == 0 || node->fingerprint != fingerprint) {
        *node = (struct planned_node){.fingerprint = fingerprint, .layer = split->last_layer};
        node->id = node_define((struct node){tensor, NULL}, split->backend, &node->layer);
        node->traits = recorder_session()->tensors ? traits_of(tensor, node->layer) : 0;
        node->deals_work = strcmp(ggml.op_desc(tensor), "MUL_MAT") == 0;
        node->routing = (uint8_t)routing_of(tensor);
        if (place > 0)
            node[-1].fused_id = 0;
    }
    node->tensor = tensor;
    split->last_layer = node->layer;
}

/* The scheduler names a copy BACKEND#TENSOR#NUMBER. */
static bool is_new_copy(struct plan *plan, const struct split *split,
                        const struct ggml_tensor *tensor)
{
    if (!tensor || tensor_viewed(tensor) || !starts_with(tensor_name(tensor), split->backend) ||
        tensor_name(tensor)[strlen(split->backend)] != '#')
        return false;
    for (size_t i = plan->copy_count; i-- > 0;) {
        if (plan->copies[i] == tensor)
            return false;
    }
    if (RESERVE(plan->copies, plan->copy_capacity, plan->copy_count + 1))
        plan->copies[plan->copy_count++] = tensor;
    return true;
}

static bool describe(struct plan *plan, struct split *split, struct ggml_graph *graph)
{
    if (!RESERVE(plan->nodes, plan->node_capacity, split->offset + (size_t)split->graph_size + 1))
        return false;
    split->kind = split_kind_of(split->backend);
    split->name_id = recorder_name(split->backend);
    split->model = recorder_model_at_work();
    plan->has_device |= split->kind == SPLIT_OPAQUE;
    plan->copy_count = split == plan->splits ? 0 : plan->copy_count;
    for (int i = 0; i < split->graph_size; i++) {
        struct ggml_tensor *tensor = ggml.graph_node(graph, i);
        for (int k = 0; plan->has_device && k < GGML_SOURCES; k++) {
            if (is_new_copy(plan, split, tensor_sources(tensor)[k]))
                split->copied += tensor_bytes(tensor_sources(tensor)[k]);
        }
        if (ggml_graphs_are_bare && i + 1 < split->graph_size)
            split->last_layer =
                layer_of_norm(tensor, ggml.graph_node(graph, i + 1), split->last_layer);
        if (tensor_is_computed(tensor))
            describe_node(plan, split, tensor);
    }
    return true;
}

struct split *plan_next_split(struct plan *plan, struct ggml_backend *backend,
                              struct ggml_graph *graph)
{
    int size = ggml.graph_n_nodes(graph);
    const struct ggml_tensor *first = size > 0 ? ggml.graph_node(graph, 0) : NULL;
    size_t index = plan->next_split;
    if (index < plan->split_count && plan->splits[index].graph_size == size &&
        plan->splits[index].first == first)
        return &plan->splits[plan->next_split++];

    plan->split_count = index;
    if (!RESERVE(plan->splits, plan->split_capacity, index + 1))
        return NULL;
    struct split *split = &plan->splits[index];
    *split = (struct split){
        .backend = backend ? ggml.backend_name(backend) : "CPU",
        .graph_size = size,
        .first = first,
        .offset = index > 0 ? split[-1].offset + split[-1].count : 0,
        .last_layer = index > 0 ? split[-1].last_layer : UNKNOWN,
    };
    if (!describe(plan, split, graph))
        return NULL;
    static atomic_bool build_described;
    if (backend && split->kind == SPLIT_CPU && !atomic_exchange(&build_described, true))
        ggml_describe_build(backend);
    plan->split_count = ++plan->next_split;
    return split;
}

void plan_free(struct plan *plan)
{
    free(plan->splits);
    free(plan->nodes);
    free(plan->copies);
}
