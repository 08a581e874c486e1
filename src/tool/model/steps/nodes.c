/* Adds nodes to a pass's profile, and makes steps of them where the engine marks none. */
#include "tool/dialect/pytorch.h"
#include "tool/model/steps/builder.h"

static struct node_class class_of(struct step_builder *builder, uint32_t node)
{
    while (builder->classes.count <= node) {
        const struct graph_node *next = &builder->trace->nodes.items[builder->classes.count];
        struct text module = is_torch_op(next->op) && next->layer < 0 ? next->name : text_of("");
        if (is_torch_op(next->op) && next->layer >= 0)
            module =
                next->role.size ? next->role : torch_name_without_layer(next->name, next->layer);
        *vector_push(&builder->classes) =
            classify(next->op.bytes, module.size ? module.bytes : next->role.bytes);
    }
    return builder->classes.items[node];
}

/* Outermost first, with a row for each token even if there is just one. */
static struct dimensions output_of(const struct track *track, uint32_t node)
{
    const struct shape *shape = track_shape(track, node);
    struct dimensions dimensions = {shape && shape->dimensions[0] ? COUNT_OF(shape->dimensions)
                                                                  : 0};
    while (dimensions.rank > 2 && shape->dimensions[dimensions.rank - 1] == 1)
        dimensions.rank--;
    for (size_t i = 0; i < dimensions.rank; i++)
        dimensions.sizes[i] = shape->dimensions[dimensions.rank - 1 - i];
    return dimensions;
}

/* Returns its index + 1. Its input is the output of the step before. */
static size_t begin_step(struct step_thread *thread, enum step step, int64_t layer, size_t depth,
                         uint64_t start)
{
    struct step_list *pass = thread->pass;
    size_t index = pass_add_step(pass, step, layer, depth, start);
    if (thread->leaf && step != STEP_EMBED)
        pass->steps.items[index].input.shape = pass->steps.items[thread->leaf - 1].output.shape;
    return index + 1;
}

static void extend(struct step_thread *thread, size_t number, const struct span *span,
                   bool gives_output)
{
    if (number == 0)
        return;
    struct listed_step *step = &thread->pass->steps.items[number - 1];
    step->duration = (int64_t)(span->start + span_elapsed(span) - step->start);
    if (gives_output)
        step->output.shape = output_of(thread->track, span->subject);
    step->is_unfinished = !span->finished;
}

/* Returns the step that the node is in. */
static enum step derive_step(struct step_thread *thread, const struct graph_node *node,
                             enum step step, const struct span *span)
{
    const struct listed_step *steps = thread->pass->steps.items;
    struct listed_step last =
        thread->leaf ? steps[thread->leaf - 1] : (struct listed_step){.layer = UNKNOWN};
    /* Between its steps, PyTorch also makes masks and tables of angles. */
    bool gives_output = step != STEP_NONE || !is_torch_op(node->op);
    int64_t layer = step == STEP_EMBED || step == STEP_LM_HEAD ? UNKNOWN
                    : node->layer < 0 && step != STEP_NORM     ? last.layer
                                                               : node->layer;
    if (step == STEP_NONE && layer != last.layer)
        step = STEP_BLOCK; /* a layer that no rule knows */
    else if (step == STEP_NONE)
        step = last.step ? last.step : STEP_EMBED;

    if (layer != last.layer)
        thread->block = layer >= 0 ? begin_step(thread, STEP_BLOCK, layer, 0, span->start) : 0;
    if (step == STEP_BLOCK)
        thread->leaf = thread->block;
    else if (step != last.step || layer != last.layer)
        thread->leaf = begin_step(thread, step, layer, layer >= 0, span->start);
    extend(thread, thread->block, span, gives_output);
    extend(thread, thread->leaf, span, gives_output);
    return step;
}

void tell_node(struct step_builder *builder, struct step_thread *thread, const struct span *span)
{
    const struct graph_node *node = &builder->trace->nodes.items[span->subject];
    struct node_class class = class_of(builder, span->subject);
    struct step_ref marked = innermost_step(thread);
    bool is_marked = marked.pass != NULL;
    if (!is_marked && (!thread->pass || span->place.context == 0))
        return;

    enum step step = !is_marked ? derive_step(thread, node, class.step, span)
                     : step_at(marked)->step != STEP_BLOCK ? step_at(marked)->step
                                                           : class.step;
    if (span->finished)
        profile_add(is_marked ? &marked.pass->profile : &thread->pass->profile, class, step,
                    span->duration);
}
