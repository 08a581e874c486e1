/* Decides which nodes have values worth reading, and cuts them into rows. */
#include "target/probes/ggml/values.h"

#include <stdlib.h>

#include "target/probes/ggml/node.h"

/* Beside those of a wish. */
enum {
    TRAIT_RANKS_EXPERTS = 1 << 16,
    TRAIT_TYPE_SHIFT = 20
};

enum {
    /* Of a tensor without tokens: enough to share among workers, and to show a fault in a part. */
    MOST_ROWS = 32
};

/* SONDE_F32 and so on, or -1. */
static int type_of(const struct ggml_tensor *tensor)
{
    static const char *const names[] = {
        [SONDE_F32] = "f32", [SONDE_F16] = "f16", [SONDE_BF16] = "bf16"};
    for (int type = 0; type < (int)COUNT_OF(names); type++) {
        if (strcmp(ggml.type_name(tensor->type), names[type]) == 0)
            return type;
    }
    return -1;
}

unsigned traits_of(const struct ggml_tensor *node, int64_t layer)
{
    const char *name = tensor_name(node);
    const struct ggml_tensor *weight = weight_of(node);
    unsigned wish = recorder_wish(name, weight ? tensor_name(weight) : "", layer);
    const char *op = ggml.op_desc(node);
    if (wish && strstr(name, "ffn_moe") && (strcmp(op, "ARGSORT") == 0 || strcmp(op, "TOP_K") == 0))
        return type_of(tensor_sources(node)[0]) == SONDE_F32 ? wish | TRAIT_RANKS_EXPERTS : 0;
    return wish && type_of(node) >= 0 ? wish | (unsigned)type_of(node) << TRAIT_TYPE_SHIFT : 0;
}

/* A tensor's rows. */
struct cut {
    const struct graph_node *node;
    size_t count;
    struct row_layout layout;
    const struct token_row *tokens; /* NULL if they are no token's */
};

/* Along the outermost axis, so that the rows follow each other as the values do. */
static struct cut cut_evenly(const struct graph_node *node)
{
    int axis = GGML_DIMENSIONS - 1;
    while (axis > 0 && node->tensor->shape[axis] == 1)
        axis--;
    int64_t length = node->tensor->shape[axis];
    int64_t count = axis > 0 ? MOST_ROWS : 1;
    while (length % count != 0)
        count--;
    return (struct cut){node, (size_t)count, {1, {{axis, length / count, count}}}};
}

static const struct graph_node *node_of(struct output output, const struct graph_rows *rows)
{
    return output.node ? output.node : graph_find(rows->graph, output.tensor);
}

/* A write to the cache has the whole cache for its output. What it writes has been recorded. */
static struct cut cut_of(struct output output, const struct graph_rows *rows)
{
    const struct graph_node *node = output.traits && rows ? node_of(output, rows) : NULL;
    if (!node || node->writes_cache)
        return (struct cut){0};
    if (node->token_set != UNKNOWN && rows->tokens[node->token_set])
        return (struct cut){node, rows->graph->sets[node->token_set].count, node->layout,
                            rows->tokens[node->token_set]};
    return output.traits & TRAIT_RANKS_EXPERTS ? (struct cut){0} : cut_evenly(node);
}

size_t values_rows(struct output output, const struct graph_rows *rows)
{
    return cut_of(output, rows).count;
}

/* A sketch is left out where two healthy runs may differ at will. Attention's scores and a cache
 * are laid out as its cells happen to be, and a sampler sorts, cuts off and draws. */
static unsigned wish_for(struct output output, const struct cut *cut, const struct graph_rows *rows)
{
    const struct graph_node *node = cut->node;
    unsigned wish = (output.traits & (TRAIT_RANKS_EXPERTS - 1)) | node->flags;
    bool is_bookkeeping =
        rows->is_in_batch && !cut->tokens && (node->holds_cache || node->is_input);
    if (node->holds_scores)
        wish &= ~(unsigned)(WISH_SKETCH | WISH_DUMP);
    if (is_bookkeeping || node->flags & VALUES_MAY_MASK_ALL)
        wish &= ~(unsigned)WISH_SKETCH;
    return cut->tokens ? wish : wish | VALUES_NO_TOKEN;
}

static bool overlap(const struct ggml_tensor *a, const struct ggml_tensor *b)
{
    return (uintptr_t)tensor_address(a) - (uintptr_t)tensor_address(b) < tensor_extent(b) ||
           (uintptr_t)tensor_address(b) - (uintptr_t)tensor_address(a) < tensor_extent(a);
}

bool values_are_overwritten(struct output output, const struct ggml_tensor *next)
{
    return overlap(output.tensor, next) ||
           (output.traits & TRAIT_RANKS_EXPERTS && overlap(tensor_sources(output.tensor)[0], next));
}

static sonde_tensor row_of(const struct ggml_tensor *tensor, const char *data,
                           const struct row_layout *layout, size_t index)
{
    int64_t shape[GGML_DIMENSIONS];
    memcpy(shape, tensor->shape, sizeof shape);
    for (const struct axis_cut *cut = layout->cuts; cut < layout->cuts + layout->cut_count; cut++) {
        data += index % (size_t)cut->count * (size_t)cut->step * tensor->strides[cut->axis];
        index /= (size_t)cut->count;
        shape[cut->axis] = cut->step;
    }
    sonde_tensor row = {data};
    for (int axis = GGML_DIMENSIONS; axis-- > 0;) {
        if (shape[axis] > 1 || axis == 0) {
            row.shape[row.rank] = shape[axis];
            row.strides[row.rank++] = (int64_t)tensor->strides[axis];
        }
    }
    return row;
}

void values_record(struct output output, const struct graph_rows *rows, struct share share)
{
    struct cut cut = cut_of(output, rows);
    if (share.index >= cut.count)
        return;
    void *copies[2] = {NULL, NULL};
    const struct ggml_tensor *scores =
        output.traits & TRAIT_RANKS_EXPERTS ? tensor_sources(output.tensor)[0] : NULL;
    const char *data = tensor_data(output.tensor, &copies[0]);
    const char *score_data = scores ? tensor_data(scores, &copies[1]) : data;
    struct row_place place = {output.id, wish_for(output, &cut, rows), rows->pass,
                              (uint64_t)(cut.node - rows->graph->nodes)};

    for (size_t i = share.index; data && score_data && i < cut.count; i += share.count) {
        sonde_tensor row = row_of(output.tensor, data, &cut.layout, i);
        row.type = output.traits >> TRAIT_TYPE_SHIFT;
        place.row = cut.tokens ? cut.tokens[i] : (struct token_row){NO_REQUEST, (uint32_t)i};
        if (scores) {
            sonde_tensor score_row = row_of(scores, score_data, &cut.layout, i);
            recorder_experts(&place, row.data, (size_t)row.shape[row.rank - 1], &score_row);
        } else {
            recorder_values(&place, &row);
        }
    }
    if (copies[0] || copies[1]) {
        free(copies[0]);
        free(copies[1]);
    }
}

void values_tell_inputs(struct output output, const struct graph_rows *rows)
{
    const struct graph_node *node = rows && rows->tells_inputs ? node_of(output, rows) : NULL;
    if (!node)
        return;
    const struct graph_node *parts[] = {output.fused ? graph_find(rows->graph, output.fused) : NULL,
                                        node};
    int64_t inputs[COUNT_OF(parts) * GGML_SOURCES];
    size_t count = 0;
    bool reads_unseen = false;
    for (size_t part = 0; part < COUNT_OF(parts); part++) {
        for (int i = 0; parts[part] && i < GGML_SOURCES; i++) {
            const struct graph_node *input = input_of(rows->graph, parts[part], i);
            if (input && input != parts[0])
                inputs[count++] = node - input;
            reads_unseen |= parts[part]->reads_unseen;
        }
    }
    rows->graph->told_count += parts[0] ? 2 : 1;
    EMIT(INPUTS, inputs, output.id, rows->pass, (uint64_t)(node - rows->graph->nodes),
         {inputs, count},
         (reads_unseen ? 0 : INPUTS_ARE_ALL) | (node->writes_cache ? INPUTS_ARE_STORED : 0));
}

static void define_input(struct graph_node *input)
{
    const char *name = tensor_name(input->tensor);
    struct node_event event = {text_of(name), text_of("INPUT"), UNKNOWN};
    input->input_id = recorder_define(EVENT_NODE, &event);
    input->input_traits = traits_of(input->tensor, UNKNOWN);
}

void values_begin_graph(struct graph *graph, struct ggml_graph *source)
{
    rows_begin_graph(graph, source);
    for (size_t i = 0; this_rows && i < this_rows->graph->input_count; i++) {
        struct graph_node *input = &this_rows->graph->nodes[i];
        if (!input->input_id)
            define_input(input);
        values_record_alone((struct output){input->tensor, input->input_id, input->input_traits},
                            this_rows);
    }
}
