/* -Inf is by design in a tensor if it can come from where masks are made, and cannot go on to an op
 * that needs finite values. Both follow from the nodes' inputs, whatever the tensors are called. */
#include "target/probes/ggml/contents.h"

#include <math.h>

#include "core/format/events.h"

enum {
    MASK_FLAGS = VALUES_MAY_MASK | VALUES_MAY_MASK_ALL,
    MASK_OF_ATTENTION = 3 /* which source of FLASH_ATTN_EXT */
};

static bool passes_infinity_on(const struct graph_node *node)
{
    return op_is_among(node, " ADD ADD1 SUB MUL DIV SCALE CLAMP CPY CONT DUP GET_ROWS SET_ROWS SET "
                             "CONCAT PAD REPEAT ROLL TRI DIAG_MASK_INF POOL_1D POOL_2D SUM_ROWS ");
}

static bool needs_finite(const struct graph_node *node, int source)
{
    static const char *const parts[] = {"MUL_MAT", "NORM", "CONV", "IM2COL", "ROPE", "GLU"};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        if (strstr(node->op, parts[i]))
            return true;
    }
    if (strcmp(node->op, "FLASH_ATTN_EXT") == 0)
        return source < MASK_OF_ATTENTION;
    return node->writes_cache || (node->must_be_finite && passes_infinity_on(node));
}

static bool makes_masks(const struct graph_node *node)
{
    float bias = 0;
    memcpy(&bias, &node->tensor->op_parameters[1], sizeof bias);
    return node->is_input || op_is_among(node, " FILL LOG DIAG_MASK_INF ") ||
           (strcmp(node->op, "SCALE") == 0 && isinf(bias));
}

static bool is_logits(const struct graph_node *node)
{
    return strcmp(tensor_name(node->tensor), "result_output") == 0;
}

/* They are a product of keys and queries, and last until the product with the values. */
static bool holds_scores(const struct graph *graph, const struct graph_node *node,
                         bool reads_scores)
{
    if (!starts_with(node->op, "MUL_MAT"))
        return reads_scores && strcmp(node->op, "FLASH_ATTN_EXT") != 0;
    const struct graph_node *keys = input_of(graph, node, 0);
    const struct graph_node *queries = input_of(graph, node, 1);
    return !reads_scores && (keys ? !keys->is_input : node->reads_unseen) && queries &&
           !queries->is_input;
}

/* stable-diffusion.cpp does not, so there any tensor from outside the graph may be a mask. */
static bool marks_inputs(const struct graph *graph)
{
    for (size_t at = 0; at < graph->count; at++) {
        struct ggml_tensor **sources = tensor_sources(graph->nodes[at].tensor);
        for (int i = 0; i < GGML_SOURCES; i++) {
            if (sources[i] && tensor_is_input(behind_views(sources[i])))
                return true;
        }
    }
    return false;
}

static void classify(const struct graph *graph, struct graph_node *node, bool has_marked_inputs)
{
    bool reads_mask = node->reads_unseen && !has_marked_inputs;
    bool reads_scores = false;
    bool reads_cache = node->reads_unseen;
    for (int i = 0; i < GGML_SOURCES; i++) {
        const struct graph_node *input = input_of(graph, node, i);
        if (!input)
            continue;
        reads_mask |= input->flags & VALUES_MAY_MASK;
        reads_scores |= input->holds_scores;
        reads_cache |= input->writes_cache || input->holds_cache;
        node->is_sampling |= input->is_sampling || is_logits(input);
    }
    node->holds_scores = holds_scores(graph, node, reads_scores);
    node->holds_cache = reads_cache && node->token_set == UNKNOWN;
    bool is_mask = makes_masks(node) || (reads_mask && passes_infinity_on(node));
    if (is_logits(node))
        node->flags = VALUES_MAY_MASK; /* a model may rule tokens out, but not all */
    else if (node->is_sampling || (is_mask && !node->must_be_finite))
        node->flags = MASK_FLAGS;
}

void find_contents(struct graph *graph)
{
    for (size_t at = graph->count; at-- > 0;) {
        const struct graph_node *node = &graph->nodes[at];
        for (int i = 0; i < GGML_SOURCES; i++) {
            if (node->inputs[i] != NO_NODE && needs_finite(node, i))
                graph->nodes[node->inputs[i]].must_be_finite = true;
        }
    }
    bool has_marked_inputs = marks_inputs(graph);
    for (size_t at = 0; at < graph->count; at++)
        classify(graph, &graph->nodes[at], has_marked_inputs);
}
