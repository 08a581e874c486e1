/* Matches a graph's tokens with those of the open batch. */
#include "target/probes/ggml/rows.h"

#include "target/probes/ggml/node.h"
#include "target/probes/interpose/registry.h"

/* The embedding and the first RoPE come within so many nodes. */
enum {
    NODES_SEARCHED = 64
};

struct thread_rows {
    struct registered head;
    struct graph_rows rows;
    size_t token_capacity;
    size_t output_capacity;
    bool *is_taken; /* by an earlier graph of the batch */
    size_t taken_capacity;
    uint32_t graphs;
};

THREAD_LOCAL const struct graph_rows *this_rows;
static THREAD_LOCAL const bool *outputs;
static THREAD_LOCAL size_t outputs_stride;
static THREAD_LOCAL bool is_new_batch;
static struct registry by_thread;

void rows_begin_batch(const bool *is_output, size_t stride)
{
    outputs = is_output;
    outputs_stride = stride;
    is_new_batch = true;
}

/* Returns how many tokens the graph has, or 0. `*ids` are NULL if they cannot be read. */
static size_t find_tokens(struct ggml_graph *graph, const int32_t **ids)
{
    *ids = NULL;
    for (int i = 0; i < MIN(ggml.graph_n_nodes(graph), NODES_SEARCHED); i++) {
        const struct ggml_tensor *node = ggml.graph_node(graph, i);
        const struct ggml_tensor *indexes = node->sources[1];
        if (!indexes || !tensor_is_computed(node))
            continue;
        bool is_embedding = weight_of(node) && strcmp(ggml.op_desc(node), "GET_ROWS") == 0;
        if (is_embedding && indexes->buffer && ggml.backend_buffer_is_host(indexes->buffer))
            *ids = indexes->data;
        if (is_embedding || strcmp(ggml.op_desc(node), "ROPE") == 0)
            return (size_t)(is_embedding ? indexes->shape[0] : node->shape[2]);
    }
    return 0;
}

/* The next that is free and fits, from `from` on and then round again. */
static size_t find_row(const struct thread_rows *own, const struct token_row *batch, size_t count,
                       size_t from, const int32_t *id)
{
    for (size_t tried = 0; tried < count; tried++) {
        size_t at = (from + tried) % count;
        if (!own->is_taken[at] && (!id || batch[at].token < 0 || batch[at].token == *id))
            return at;
    }
    return count;
}

static bool match_rows(struct thread_rows *own, struct ggml_graph *graph)
{
    size_t count = 0;
    const struct token_row *batch = recorder_batch_rows(&count);
    const int32_t *ids = NULL;
    struct graph_rows *rows = &own->rows;
    rows->count = count > 0 ? find_tokens(graph, &ids) : 0;
    if (rows->count == 0 || !RESERVE(rows->tokens, own->token_capacity, rows->count) ||
        !RESERVE(rows->outputs, own->output_capacity, rows->count) ||
        !RESERVE(own->is_taken, own->taken_capacity, count))
        return false;
    if (is_new_batch)
        memset(own->is_taken, 0, count);
    is_new_batch = false;

    rows->output_count = 0;
    for (size_t i = 0, at = 0; i < rows->count; i++, at++) {
        at = find_row(own, batch, count, at, ids ? &ids[i] : NULL);
        if (at == count)
            return false;
        own->is_taken[at] = true;
        rows->tokens[i] = batch[at];
        if (outputs[at * outputs_stride])
            rows->outputs[rows->output_count++] = batch[at];
    }
    return true;
}

static bool number_graph(struct thread_rows *own)
{
    if (!RESERVE(own->rows.tokens, own->token_capacity, 1))
        return false;
    own->rows.tokens[0] = (struct token_row){0, own->graphs++, -1};
    own->rows.count = 1;
    own->rows.output_count = 0;
    return true;
}

void rows_begin_graph(struct ggml_graph *graph)
{
    struct thread_rows *own =
        sonde_values_wanted() ? registry_get(&by_thread, &this_rows, sizeof *own) : NULL;
    this_rows = own && (outputs ? match_rows(own, graph) : number_graph(own)) ? &own->rows : NULL;
    if (this_rows)
        own->rows.pass = recorder_next_pass();
}
