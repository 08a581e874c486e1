/* Keeps a few facts for each node, so that the rows themselves need not be kept. */
#include "tool/tensors/input_checks.h"

#include "tool/dialect/backends.h"
#include "tool/dialect/tensor_names.h"
#include "tool/tensors/figures.h"
#include "tool/tensors/inputs.h"

struct node_facts {
    bool has_rows;
    bool passes_f16;
    uint64_t first_pass; /* in which it does */
    uint64_t last_pass;
};

struct input_checks {
    const struct trace *trace;
    struct inputs *inputs;
    VECTOR(struct node_facts) by_node;
};

static void on_values(void *state, const struct track *track, const struct event *event)
{
    struct input_checks *checks = state;
    struct node_facts *facts = vector_at(&checks->by_node, event->subject);
    const struct values_event *row = &event->fields->values;
    facts->has_rows = true;
    if (event->kind == EVENT_VALUES && !(row->flags & VALUES_MAY_MASK) &&
        magnitude_of(row) > F16_LIMIT)
        *facts = (struct node_facts){
            true, true, facts->passes_f16 ? MIN(facts->first_pass, row->pass) : row->pass,
            MAX(facts->last_pass, row->pass)};
}

struct input_checks *input_checks_begin(struct trace *trace)
{
    struct input_checks *checks = NEW(struct input_checks);
    *checks = (struct input_checks){trace, inputs_begin(trace)};
    trace_observe(trace, (struct observer){checks, .on_values = on_values});
    return checks;
}

/* A cache also holds what earlier passes made, which a filter may have left out. */
static void check_input(const struct input_checks *checks, const struct values_event *row,
                        const struct placed_node *input, bool is_cached, struct input_check *check)
{
    check->reads_unseen |= !input;
    if (!input)
        return;
    const struct graph_node *node = &checks->trace->nodes.items[input->node];
    struct node_facts facts = input->node < checks->by_node.count
                                  ? checks->by_node.items[input->node]
                                  : (struct node_facts){0};
    *vector_push(&check->inputs) = node;
    if (!(row->flags & VALUES_FOLLOW_ALL) && (is_cached || !facts.has_rows))
        check->unrecorded = node;
    if (facts.passes_f16 && facts.first_pass <= row->pass &&
        (is_cached || facts.last_pass >= row->pass))
        check->past_f16 = node;
}

struct input_check check_inputs(const struct input_checks *checks, uint64_t process,
                                const struct values_event *row)
{
    const struct pass_graph *graph = graph_of_pass(checks->inputs, process, row->pass);
    const struct placed_node *own = node_at(graph, row->order);
    if (!own || (own->input_count == 0 && !(own->flags & INPUTS_ARE_ALL) &&
                 !(row->flags & VALUES_FOLLOW_ALL)))
        return (struct input_check){0};
    struct input_check check = {true, !(own->flags & INPUTS_ARE_ALL)};
    for (uint32_t i = 0; i < own->input_count; i++) {
        const struct placed_node *input = node_at(graph, own->inputs[i]);
        bool is_cache = input && input->flags & INPUTS_ARE_STORED;
        for (uint32_t k = 0; is_cache && k < input->input_count; k++)
            check_input(checks, row, node_at(graph, input->inputs[k]), true, &check);
        if (!is_cache)
            check_input(checks, row, input, false, &check);
    }
    const struct graph_node *node = &checks->trace->nodes.items[own->node];
    if (!may_round_to_f16(node->op.bytes, node->weight_type.bytes,
                          backend_is_device(node->backend)))
        check.past_f16 = NULL;
    return check;
}
