/* The life of a pass: made, added to, told, freed. */
#include <math.h>

#include "tool/model/steps/builder.h"

/* A step that fails for every token of a long prompt has said enough by then. */
enum {
    MAX_FAULTS = 256
};

struct step_list *pass_new(struct place place, uint64_t start)
{
    struct step_list *pass = NEW(struct step_list);
    pass->place = place;
    pass->start = start;
    return pass;
}

size_t pass_add_step(struct step_list *pass, enum step step, int64_t layer, size_t depth,
                     uint64_t start)
{
    bool has_one = pass->parts.count == 1;
    *vector_push(&pass->steps) = (struct listed_step){
        .step = step,
        .layer = layer,
        .request = has_one ? pass->parts.items->request : UNKNOWN,
        .iteration = has_one ? pass->parts.items->iteration : UNKNOWN,
        .depth = depth,
        .start = start,
        .duration = UNKNOWN,
    };
    return pass->steps.count - 1;
}

struct step_details *details_of(struct listed_step *step)
{
    if (!step->details) {
        step->details = NEW(struct step_details);
        *step->details =
            (struct step_details){.token_count = UNKNOWN, .temperature = NAN, .top_k = UNKNOWN};
    }
    return step->details;
}

void add_fault(struct step_list *pass, struct listed_step *step, const struct fault_event *fault)
{
    if ((step ? step->faults.count : pass->loose_faults.count) >= MAX_FAULTS)
        return;
    struct fault_event *kept = step ? vector_push(&step->faults) : vector_push(&pass->loose_faults);
    *kept = *fault;
    keep_texts(EVENT_FAULT, kept);
}

struct dimensions dimensions_of(struct list shape)
{
    struct dimensions dimensions = {MIN(shape.count, (size_t)SONDE_MAX_RANK)};
    for (size_t i = 0; i < dimensions.rank; i++)
        dimensions.sizes[i] = shape.items[i];
    return dimensions;
}

size_t step_extent(const struct step_list *pass, size_t index)
{
    size_t end = index + 1;
    while (end < pass->steps.count && pass->steps.items[end].depth > pass->steps.items[index].depth)
        end++;
    return end;
}

const struct fault_event *worst_fault(const struct listed_step *step)
{
    vector_each (fault, &step->faults) {
        if (!fault->is_warning)
            return fault;
    }
    return step->faults.count ? step->faults.items : NULL;
}

/* Those that came while their step was not open: the tokens of a batch are checked before it. */
static void file_loose_faults(struct step_list *pass)
{
    vector_each (fault, &pass->loose_faults) {
        enum step step = step_numbered(fault->step);
        size_t at = 0;
        while (at < pass->steps.count &&
               (pass->steps.items[at].step != step || pass->steps.items[at].layer != fault->layer))
            at++;
        if (at == pass->steps.count)
            pass_add_step(pass, step, fault->layer, 0, pass->start);
        *vector_push(&pass->steps.items[at].faults) = *fault;
    }
}

static void free_step(struct listed_step *step)
{
    vector_each (fault, &step->faults)
        release_texts(EVENT_FAULT, fault);
    release(step->faults.items);
    if (step->details) {
        release(step->details->text.items);
        release(step->details->tokens.items);
        release(step->details->strategy.items);
        release(step->details);
    }
}

static void tell_and_free(struct step_builder *builder, struct step_list *pass)
{
    file_loose_faults(pass);
    const struct trace *trace = builder->trace;
    const struct model *model =
        pass->place.model ? trace_model(trace, pass->place.model) : trace_main_model(trace);
    pass->left_out = builder->left_out | (step_set)model->about.steps_left_out;
    vector_each (step, &pass->steps)
        step->is_left_out = steps_hold(pass->left_out, step->step) && step->faults.count == 0;
    if (!pass->is_unwanted && (pass->steps.count > 0 || pass->parts.count > 0))
        builder->tell(builder->context, pass);

    vector_each (step, &pass->steps)
        free_step(step);
    release(pass->steps.items);
    release(pass->parts.items);
    release(pass->loose_faults.items);
    release(pass);
}

void pass_hold(struct step_builder *builder, struct step_list **holder, struct step_list *pass)
{
    struct step_list *before = *holder;
    *holder = pass;
    if (pass)
        pass->holders++;
    if (before && --before->holders == 0)
        tell_and_free(builder, before);
}
