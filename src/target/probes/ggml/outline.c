/* Outlines a graph, and remembers what the program calls it. */
#include "target/probes/ggml/outline.h"

#include <stdio.h>

#include "core/hash.h"
#include "target/probes/ggml/node.h"
#include "target/recorder/recorder.h"

enum {
    NAMES_KEPT = 256
};

/* Each has the upper half of a structure, and a name in the lower. */
LARGE_ARRAY _Atomic uint64_t names_of_graphs[NAMES_KEPT];
static THREAD_LOCAL uint32_t next_name;

void outline_name_next(uint32_t name)
{
    next_name = name;
}

static uint32_t name_of(uint64_t structure)
{
    uint64_t entry = (structure & ~(uint64_t)UINT32_MAX) | next_name;
    for (size_t i = 0; i < NAMES_KEPT; i++) {
        uint64_t found = names_of_graphs[i];
        if (found && found >> 32 != entry >> 32)
            continue;
        if (!next_name)
            return (uint32_t)found;
        if (atomic_compare_exchange_strong(&names_of_graphs[i], &found, entry))
            break;
    }
    return next_name;
}

static void add_op(struct outline *outline, const char *op)
{
    char word[64];
    snprintf(word, sizeof word, " %s ", op);
    size_t size = strlen(outline->ops);
    if (!strstr(outline->ops, word) && size + strlen(word) <= sizeof outline->ops)
        memcpy(outline->ops + size, word + 1, strlen(word));
}

void outline_graph(struct outline *outline, struct ggml_graph *graph)
{
    outline->name = LITERAL_ID("compute graph");
    outline->nodes = 0;
    if (recorder_model_at_work())
        return;
    *outline = (struct outline){outline->name, .ops = " "};
    bool is_listed[GGML_OP_LIMIT] = {0};
    for (int i = 0; i < ggml.graph_n_nodes(graph); i++) {
        const struct ggml_tensor *node = ggml.graph_node(graph, i);
        memcpy(outline->output_shape, node->shape, sizeof node->shape);
        if (!tensor_is_computed(node))
            continue;
        const struct ggml_tensor *weight = weight_of(node);
        const uint64_t parts[] = {outline->structure, node->op,
                                  weight ? (uint64_t)tensor_elements(weight) : 0};
        outline->structure = hash_bytes(parts, sizeof parts);
        outline->nodes++;
        if (!is_listed[node->op % GGML_OP_LIMIT])
            add_op(outline, ggml.op_name(node->op));
        is_listed[node->op % GGML_OP_LIMIT] = true;
    }
    uint32_t name = name_of(outline->structure);
    outline->is_named = name != 0;
    outline->name = name ? name : outline->name;
}

void outline_record(const struct outline *outline, bool is_queued)
{
    if (outline->nodes > 0)
        EMIT(GRAPH, graph, 0, outline->is_named, outline->structure, outline->nodes,
             {outline->output_shape, GGML_DIMENSIONS}, text_of(outline->ops), is_queued);
}
