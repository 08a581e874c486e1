/* Walks back through a tensor's inputs, as far as those that are compared. */
#include "tool/diff/stretch.h"

struct stretches {
    const struct run *run;
    struct map compared; /* graphs and orders */
};

static void mark_compared(struct stretches *stretches, const struct row *row)
{
    const struct pass_graph *graph = graph_of_row(stretches->run->rows, row);
    uint32_t place[] = {graph ? graph->number : UINT32_MAX, row->order};
    map_number_of(&stretches->compared, place);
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
                mark_compared(stretches, row);
            last = row;
        }
    }
    vector_each (row, &run->rows->all) {
        if (row->routing)
            mark_compared(stretches, row);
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
