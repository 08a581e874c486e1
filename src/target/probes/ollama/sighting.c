/* Finds a graph's inputs by the ops that read them, since Ollama's own engine names no tensor but
 * the weights. */
#include "target/probes/ollama/sighting.h"

#include <math.h>

enum {
    MASK_OF_ATTENTION = 3 /* which source of FLASH_ATTN_EXT */
};

static bool has_type(const struct ggml_tensor *tensor, const char *type)
{
    return strcmp(ggml.type_name(tensor->type), type) == 0;
}

static bool is_leaf(const struct ggml_tensor *tensor)
{
    return tensor && tensor->op == 0 && !tensor_is_weight(tensor);
}

static bool is_list(const struct ggml_tensor *tensor)
{
    return is_leaf(tensor) && tensor->shape[0] == tensor_elements(tensor) &&
           (has_type(tensor, "i32") || has_type(tensor, "i64")) &&
           (tensor_address(tensor) || tensor->shape[0] == 0);
}

static bool is_weight_named(const struct ggml_tensor *tensor, const char *start)
{
    return tensor && starts_with(tensor_name(tensor), start) && tensor_is_weight(tensor);
}

static void see_lookup(struct sighting *seen, const struct ggml_tensor *node)
{
    const struct ggml_tensor *table = tensor_sources(node)[0];
    const struct ggml_tensor *indexes = tensor_sources(node)[1];
    if (!is_list(indexes))
        return;
    if (is_weight_named(table, "token_embd.weight")) {
        seen->embedding = table;
        seen->tokens = indexes;
    } else if (is_weight_named(table, "position_embd.")) {
        seen->positions = indexes;
    } else if ((tensor_viewed(table) ?: table)->op != 0) {
        seen->outputs = indexes; /* it picks from what this graph has computed */
    }
}

static void see_store(struct sighting *seen, const struct ggml_tensor *node)
{
    if (!is_leaf(tensor_viewed(node)) || !is_list(tensor_sources(node)[1]) || node->shape[0] == 1)
        return; /* the last is a cache of values that is turned on its side */
    seen->most_cells = MAX(seen->most_cells, node->shape[1]);
    if (!seen->store)
        seen->store = node;
}

static void see_mask(struct sighting *seen, const struct ggml_tensor *mask)
{
    if (mask && strcmp(ggml.op_desc(mask), "CPY") == 0)
        mask = tensor_sources(mask)[0];
    if (seen->store && !seen->mask && is_leaf(mask) && has_type(mask, "f32") &&
        tensor_address(mask))
        seen->mask = mask;
}

static void see_node(struct sighting *seen, const struct ggml_tensor *node, int64_t vocabulary)
{
    const char *op = ggml.op_desc(node);
    if (strcmp(op, "MUL_MAT") == 0) {
        seen->has_first_layer =
            seen->has_first_layer || is_weight_named(tensor_sources(node)[0], "blk.0.");
    } else if (strcmp(op, "GET_ROWS") == 0) {
        see_lookup(seen, node);
    } else if (strcmp(op, "ROPE") == 0 && !seen->positions && is_list(tensor_sources(node)[1])) {
        seen->positions = tensor_sources(node)[1];
    } else if (strcmp(op, "SET_ROWS") == 0) {
        see_store(seen, node);
    } else if (strcmp(op, "SOFT_MAX") == 0) {
        see_mask(seen, tensor_sources(node)[1]);
    } else if (strcmp(op, "FLASH_ATTN_EXT") == 0) {
        see_mask(seen, tensor_sources(node)[MASK_OF_ATTENTION]);
    } else if (strcmp(op, "VIEW") == 0 && seen->store && !seen->mask &&
               tensor_viewed(node) == tensor_viewed(seen->store)) {
        seen->first_cell = (int64_t)(tensor_view_offset(node) / seen->store->strides[1]);
    }
    vocabulary = seen->embedding ? seen->embedding->shape[1] : vocabulary;
    /* A model may scale or cap them, so the last such node counts. */
    if (node->shape[0] == vocabulary && node->shape[2] * node->shape[3] == 1 &&
        (seen->logits ||
         (strcmp(op, "MUL_MAT") == 0 && tensor_is_weight(tensor_sources(node)[0]))) &&
        !tensor_is_view(node) && has_type(node, "f32"))
        seen->logits = node;
}

struct sighting sighting_of(struct ggml_graph *graph, int64_t vocabulary)
{
    struct sighting seen = {0};
    int size = ggml.graph_n_nodes(graph);
    for (int i = 0; i < size; i++)
        see_node(&seen, ggml.graph_node(graph, i), vocabulary);
    seen.count = (size_t)(seen.tokens  ? seen.tokens->shape[0]
                          : seen.store ? tensor_sources(seen.store)[1]->shape[0]
                                       : 0);
    seen.shifts_cache = seen.count == 0 && seen.positions && !seen.has_first_layer;
    if (seen.positions && (size_t)seen.positions->shape[0] < seen.count)
        seen.positions = NULL;
    if (seen.store && (size_t)tensor_sources(seen.store)[1]->shape[0] != seen.count)
        seen.store = NULL;
    if (seen.mask && (!seen.store || (size_t)seen.mask->shape[1] < seen.count))
        seen.mask = NULL;
    return seen;
}

int64_t integer_at(const struct ggml_tensor *list, size_t index)
{
    return list->strides[0] == sizeof(int64_t) ? ((const int64_t *)tensor_address(list))[index]
                                               : ((const int32_t *)tensor_address(list))[index];
}

int64_t sighting_cell(const struct sighting *seen, size_t row)
{
    return integer_at(tensor_sources(seen->store)[1], row);
}

bool sighting_attends(const struct sighting *seen, size_t row, int64_t cell)
{
    const struct ggml_tensor *mask = seen->mask;
    int64_t column = cell - seen->first_cell;
    return mask && column >= 0 && column < mask->shape[0] &&
           !isinf(((const float *)((const char *)tensor_address(mask) +
                                   row * mask->strides[1]))[column]);
}
