/* What the parts of the builder share. */
#ifndef TOOL_MODEL_STEPS_BUILDER_H
#define TOOL_MODEL_STEPS_BUILDER_H

#include "tool/model/steps/list.h"

/* A step that is still being added to. It holds its pass. */
struct step_ref {
    struct step_list *pass; /* NULL for none */
    size_t index;
};

/* What a thread was adding to when a pass began inside it. */
struct outer_pass {
    struct step_list *pass;
    size_t block;
    size_t leaf;
    size_t first_open;
};

struct step_thread {
    const struct track *track;
    struct step_list *pass; /* its latest */
    VECTOR(struct outer_pass) outer;

    VECTOR(struct step_ref) open;
    size_t first_open;       /* those before it are of outer passes */
    struct step_ref touched; /* by the last result */

    /* The steps that nodes are being added to, as indexes + 1. */
    size_t block;
    size_t leaf;
};

/* The step of a tokenized text, which waits for the prefill that reads it. */
struct waiting_prompt {
    uint64_t number;
    struct step_list *pass; /* with that one step */
    bool has_request;
};

struct step_builder {
    const struct trace *trace;
    step_set left_out;
    void (*tell)(void *context, const struct step_list *pass);
    void *context;
    bool has_batches;
    VECTOR(struct step_thread *) threads; /* of living threads */
    VECTOR(struct step_list *) slots;     /* the latest pass of each */
    VECTOR(struct waiting_prompt) prompts;
    VECTOR(struct node_class) classes; /* by node */
};

static inline struct listed_step *step_at(struct step_ref ref)
{
    return &ref.pass->steps.items[ref.index];
}

/* In the thread's innermost pass. NULL `pass` if none is open. */
static inline struct step_ref innermost_step(const struct step_thread *thread)
{
    return thread->open.count > thread->first_open ? thread->open.items[thread->open.count - 1]
                                                   : (struct step_ref){0};
}

/* builder.c */

struct step_list *pass_new(struct place place, uint64_t start);

/* Points `*holder` at a pass, or at NULL. A pass that nothing holds any more is told and freed. */
void pass_hold(struct step_builder *builder, struct step_list **holder, struct step_list *pass);

/* With the pass's request and iteration, if it has just one. Returns its index. */
size_t pass_add_step(struct step_list *pass, enum step step, int64_t layer, size_t depth,
                     uint64_t start);

struct step_details *details_of(struct listed_step *step);
void add_fault(struct step_list *pass, struct listed_step *step, const struct fault_event *fault);
struct dimensions dimensions_of(struct list shape);

/* tokenizing.c */

/* Returns its pass. */
struct step_list *tokenizing_begin(struct step_builder *builder, const struct track *track,
                                   const struct event *event);

/* Moves the step of a prompt into the pass that reads it. With no request, it is told by itself. */
void tokenizing_place(struct step_builder *builder, uint64_t number, struct step_list *pass,
                      const struct request *request);
void tokenizing_end(struct step_builder *builder);

/* nodes.c */

void tell_node(struct step_builder *builder, struct step_thread *thread, const struct span *span);

#endif
