/* Follows the tokens through a graph. */
#include "target/probes/ggml/token_axes.h"

#include "core/format/events.h"

/* Whose rows a tensor has, and where. */
struct tokens {
    int set; /* or UNKNOWN */
    struct row_layout layout;
};

static const struct tokens NO_TOKENS = {UNKNOWN};

/* `count` tokens, `stride` apart in memory. */
struct run {
    int64_t stride;
    int64_t count;
};

/* A tensor's axes, in the units of a run's stride. */
struct axes {
    const int64_t *shape;
    size_t strides[GGML_DIMENSIONS];
};

static struct axes axes_in_memory(const struct ggml_tensor *tensor)
{
    struct axes axes = {tensor->shape};
    memcpy(axes.strides, tensor->strides, sizeof axes.strides);
    return axes;
}

static struct axes axes_in_order(const struct ggml_tensor *tensor)
{
    struct axes axes = {tensor->shape, {1}};
    for (int axis = 1; axis < GGML_DIMENSIONS; axis++)
        axes.strides[axis] = axes.strides[axis - 1] * (size_t)tensor->shape[axis - 1];
    return axes;
}

static void add_cut(struct row_layout *layout, struct axis_cut cut)
{
    if (cut.count > 1)
        layout->cuts[layout->cut_count++] = cut;
}

/* Adds the axis that the run begins with, and returns the rest of the run. */
static struct run take_axis(struct axes axes, struct run run, struct row_layout *layout)
{
    for (int axis = 0; axis < GGML_DIMENSIONS && layout->cut_count < 2; axis++) {
        int64_t stride = (int64_t)axes.strides[axis];
        int64_t step = stride > 0 && run.stride % stride == 0 ? run.stride / stride : 0;
        int64_t count = step > 0 && axes.shape[axis] % step == 0 ? axes.shape[axis] / step : 0;
        if (count > 1 && run.count % count == 0) {
            add_cut(layout, (struct axis_cut){axis, step, count});
            return (struct run){run.stride * count, run.count / count};
        }
    }
    return run;
}

/* The same elements under other axes. Tokens are lost unless every one is there. */
static struct tokens reshaped(struct tokens tokens, struct axes from, struct axes to)
{
    struct run runs[2] = {{0, 1}, {0, 1}};
    for (int i = 0; i < tokens.layout.cut_count; i++) {
        struct axis_cut cut = tokens.layout.cuts[i];
        runs[i] = (struct run){cut.step * (int64_t)from.strides[cut.axis], cut.count};
    }
    if (runs[1].stride == runs[0].stride * runs[0].count) {
        runs[0].count *= runs[1].count;
        runs[1].count = 1;
    }
    struct row_layout layout = {0};
    for (int i = 0; i < 2; i++) {
        if (take_axis(to, take_axis(to, runs[i], &layout), &layout).count > 1)
            return NO_TOKENS;
    }
    return (struct tokens){tokens.set, layout};
}

static struct tokens of_source(const struct graph *graph, const struct graph_node *node, int index)
{
    const struct graph_node *input = input_of(graph, node, index);
    const struct ggml_tensor *source = tensor_sources(node->tensor)[index];
    if (!input || input->token_set == UNKNOWN || input->writes_cache)
        return NO_TOKENS;
    return reshaped((struct tokens){input->token_set, input->layout}, axes_in_memory(input->tensor),
                    axes_in_memory(source));
}

/* `moves` has for each axis of the source that of the output, or '-' if the op uses it up. */
static struct tokens moved(struct tokens tokens, const char *moves,
                           const struct ggml_tensor *output)
{
    for (int i = 0; i < tokens.layout.cut_count; i++) {
        struct axis_cut *cut = &tokens.layout.cuts[i];
        if (moves[cut->axis] == '-')
            return NO_TOKENS;
        cut->axis = moves[cut->axis] - '0';
        if (output->shape[cut->axis] != cut->step * cut->count)
            return NO_TOKENS;
    }
    return tokens;
}

/* What ops do with the axes of each source. Other ops leave them in place. */
static const struct {
    const char *ops;
    const char *moves[GGML_SOURCES];
} rules[] = {
    {" MUL_MAT ", {"-023", "-123"}},
    {" MUL_MAT_ID ", {"----", "--2-", "-2--"}},
    {" ADD_ID ", {"0123", "----", "-2--"}},
    {" GET_ROWS ", {"0-23", "123-"}},
    {" SET_ROWS ", {"0-23", "-23-", "0-23"}},
    {" FLASH_ATTN_EXT ", {"-213"}},
    {" SOFT_MAX ARGSORT TOP_K ", {"-123"}},
    {" ARGMAX ", {"-0--"}},
    {" IM2COL IM2COL_3D CONV_2D CONV_3D CONV_2D_DW CONV_TRANSPOSE_1D CONV_TRANSPOSE_2D POOL_1D "
     "POOL_2D UPSCALE ROLL OUT_PROD SSM_SCAN RWKV_WKV6 RWKV_WKV7 GATED_LINEAR_ATTN "
     "GATED_DELTA_NET ",
     {"----"}},
};

/* A source with several tokens comes first: one with a single token may be repeated over them. */
static struct tokens by_rule(const struct graph *graph, const struct graph_node *node)
{
    size_t rule = 0;
    while (rule < COUNT_OF(rules) && !op_is_among(node, rules[rule].ops))
        rule++;
    struct tokens single = NO_TOKENS;
    bool has_several = false;
    for (int i = GGML_SOURCES; i-- > 0;) {
        const char *moves = rule < COUNT_OF(rules) ? rules[rule].moves[i] : "0123";
        struct tokens tokens = of_source(graph, node, i);
        if (tokens.set == UNKNOWN)
            continue;
        if (tokens.layout.cut_count == 0) {
            single = tokens;
            continue;
        }
        has_several = true;
        tokens = moved(tokens, moves ? moves : "----", node->tensor);
        if (tokens.set != UNKNOWN)
            return tokens;
    }
    return has_several ? NO_TOKENS : single;
}

static struct tokens along_axis_1(const struct graph *graph, int set)
{
    struct tokens tokens = {set};
    add_cut(&tokens.layout, (struct axis_cut){1, 1, (int64_t)graph->sets[set].count});
    return tokens;
}

/* The indexes of a GET_ROWS, if they are a list that the program fills in. */
static const struct ggml_tensor *given_indexes(const struct graph_node *node)
{
    const struct ggml_tensor *indexes = tensor_sources(node->tensor)[1];
    return strcmp(node->op, "GET_ROWS") == 0 && tensor_is_input(indexes) &&
                   indexes->shape[0] == tensor_elements(indexes)
               ? indexes
               : NULL;
}

/* llama.cpp goes on with the tokens that need logits alone, and pools by a token. */
static struct tokens picked(struct graph *graph, int parent, const struct ggml_tensor *indexes)
{
    int set = 1;
    while (set < graph->set_count &&
           (graph->sets[set].parent != parent || graph->sets[set].indexes != indexes))
        set++;
    if (set == MAX_TOKEN_SETS)
        return NO_TOKENS;
    graph->sets[set] = (struct token_set){(size_t)indexes->shape[0], parent, indexes};
    graph->set_count = MAX(graph->set_count, set + 1);
    return along_axis_1(graph, set);
}

static bool is_given_embedding(const struct graph_node *node)
{
    const char *name = tensor_name(node->tensor);
    return node->is_input && (strcmp(name, "embd") == 0 || strcmp(name, "inp_embd") == 0 ||
                              strcmp(name, "inp_mixed_embd") == 0);
}

/* Of tokens or of their positions. The first says how many tokens the graph has. */
static struct tokens embedded(struct graph *graph, const struct graph_node *node)
{
    size_t count = (size_t)node->tensor->shape[1];
    if (graph->set_count == 0) {
        graph->sets[graph->set_count++] = (struct token_set){count};
        graph->token_ids = node->is_input ? NULL : tensor_sources(node->tensor)[1];
    }
    return count == graph->sets[0].count ? along_axis_1(graph, 0) : NO_TOKENS;
}

/* SSM_CONV reads each sequence's tokens behind its state, and gives the tokens alone. */
static struct tokens convolved(const struct graph *graph, const struct ggml_tensor *tensor)
{
    if (graph->set_count == 0 ||
        tensor->shape[1] * tensor->shape[2] != (int64_t)graph->sets[0].count)
        return NO_TOKENS;
    struct tokens tokens = {0};
    add_cut(&tokens.layout, (struct axis_cut){1, 1, tensor->shape[1]});
    add_cut(&tokens.layout, (struct axis_cut){2, 1, tensor->shape[2]});
    return tokens;
}

static struct tokens of_node(struct graph *graph, const struct graph_node *node)
{
    const struct ggml_tensor *tensor = node->tensor;
    const struct ggml_tensor *indexes = given_indexes(node);
    if (is_given_embedding(node) || (indexes && tensor_is_weight(tensor_sources(tensor)[0])))
        return embedded(graph, node);
    if (strcmp(node->op, "SSM_CONV") == 0)
        return convolved(graph, tensor);
    struct tokens first = of_source(graph, node, 0);
    if (op_is_among(node, " CONT CPY DUP "))
        return reshaped(first, axes_in_order(tensor_sources(tensor)[0]), axes_in_order(tensor));
    const struct axis_cut *cut = first.layout.cuts;
    if (indexes && first.layout.cut_count == 1 && cut->axis == 1 && cut->step == 1)
        return picked(graph, first.set, indexes);
    return by_rule(graph, node);
}

static int64_t sequences_in(const struct graph_node *node)
{
    if (op_is_among(node, " FLASH_ATTN_EXT SOFT_MAX "))
        return tensor_sources(node->tensor)[1] ? node->tensor->shape[3] : 1;
    return strcmp(node->op, "SSM_CONV") == 0 ? node->tensor->shape[2] : 1;
}

void find_token_axes(struct graph *graph)
{
    graph->set_count = 0;
    graph->token_ids = NULL;
    graph->sequences = 1;
    for (struct graph_node *node = graph->nodes; node < graph->nodes + graph->count; node++) {
        struct tokens tokens = of_node(graph, node);
        node->token_set = tokens.set;
        node->layout = tokens.layout;
        if (tokens.set == 0)
            graph->sequences = MAX(graph->sequences, (size_t)sequences_in(node));
    }
}
