/* Walks back through a tensor's inputs, as far as those that are compared. */
#include "tool/diff/stretch.h"

#include "tool/dialect/tensor_names.h"

enum {
    MOST_OPS_TO_SOURCES = 64
};

struct stretches {
    const struct run *run;
    struct map compared; /* graphs and orders */
    tensor_list tensors; /* by number in `compared`; NULL for a ranking */
};

static void mark_compared(struct stretches *stretches, const struct row *row,
                          const struct shared_tensor *tensor)
{
    const struct pass_graph *graph = graph_of_row(stretches->run->rows, row);
    uint32_t place[] = {graph ? graph->number : UINT32_MAX, row->order};
    *vector_at(&stretches->tensors, map_number_of(&stretches->compared, place)) = tensor;
}

struct stretches *stretches_of(const struct run *run, const struct errors *errors, bool is_a)
{
    struct stretches *stretches = NEW(struct stretches);
    stretches->run = run;
    vector_each (tensor, &errors->tensors) {
        const struct row *last = NULL;
        for (size_t i = 0; !tensor->has_gaps && i < tensor->count; i++) {
            const struct row *row = is_a ? tensor->pairs[i].a : tensor->pairs[i].b;
            if (!last || last->pass != row->pass)
                mark_compared(stretches, row, tensor);
            last = row;
        }
    }
    vector_each (row, &run->rows->all) {
        if (row->routing)
            mark_compared(stretches, row, NULL);
    }
    return stretches;
}

struct stretch stretch_before(const struct stretches *stretches, const struct row *row)
{
    const struct pass_graph *graph = graph_of_row(stretches->run->rows, row);
    const struct placed_node *own = node_at(graph, row->order);
    /* An engine may tell the inputs of only some of its tensors. */
    struct stretch stretch = {own && (own->input_count > 0 || own->flags & INPUTS_ARE_ALL)};
    if (!stretch.is_known)
        return stretch;
    const struct placed_node *first = graph->nodes.items;
    bool *is_reached = allocate(graph->nodes.count, sizeof *is_reached);
    is_reached[own - first] = true;
    for (size_t at = (size_t)(own - first) + 1; at-- > 0;) {
        for (uint32_t i = 0; is_reached[at] && i < first[at].input_count; i++) {
            uint32_t place[] = {graph->number, first[at].inputs[i]};
            const struct placed_node *input = node_at(graph, place[1]);
            if (input && !map_holds_of(&stretches->compared, place))
                is_reached[input - first] = true;
        }
    }
    for (const struct placed_node *node = first; node < own; node++) {
        if (is_reached[node - first])
            *vector_push(&stretch.nodes) = &stretches->run->trace->nodes.items[node->node];
    }
    release(is_reached);
    return stretch;
}

tensor_list sources_of(const struct stretches *stretches, const struct row *row)
{
    const struct pass_graph *graph = graph_of_row(stretches->run->rows, row);
    const struct placed_node *waiting[MOST_OPS_TO_SOURCES] = {node_at(graph, row->order)};
    tensor_list sources = {0};
    for (size_t next = 0, count = 1; next < count; next++) {
        const struct placed_node *own = waiting[next];
        const struct graph_node *node = own ? &stretches->run->trace->nodes.items[own->node] : NULL;
        if (!own || !(own->flags & INPUTS_ARE_ALL) || own->input_count == 0 ||
            !passes_errors_on(node->op.bytes, node->weight.size > 0))
            return (tensor_list){0};
        /* The second input of these holds positions or indexes. */
        bool reads_one = is_rope(node->op.bytes) || is_lookup(node->op.bytes);
        for (uint32_t i = 0; i < (reads_one ? 1 : own->input_count); i++) {
            uint32_t place[] = {graph->number, own->inputs[i]};
            int64_t number =
                map_find(&stretches->compared, (struct text){(const char *)place, sizeof place});
            if (number >= 0 && stretches->tensors.items[number])
                *vector_push(&sources) = stretches->tensors.items[number];
            else if (count < MOST_OPS_TO_SOURCES)
                waiting[count++] = node_at(graph, place[1]);
            else
                return (tensor_list){0};
        }
    }
    return sources;
}

static bool any_is(const struct stretch *stretch, bool (*test)(const struct graph_node *))
{
    vector_each (node, &stretch->nodes) {
        if (test(*node))
            return true;
    }
    return false;
}

bool attends(const struct graph_node *node)
{
    return is_attention(node->name.bytes, node->op.bytes, node->weight.bytes);
}

bool involves(const struct approach *approach, bool (*test)(const struct graph_node *))
{
    return test(approach->tensor->a) || test(approach->tensor->b) ||
           any_is(&approach->in_a, test) || any_is(&approach->in_b, test);
}
