/* What the parts of the builder share. */
#ifndef TOOL_MODEL_STEPS_BUILDER_H
#define TOOL_MODEL_STEPS_BUILDER_H

#include "tool/model/steps/list.h"

/* A step that is still being added to. It holds its pass. */
struct step_ref {
    struct step_list *pass; /* NULL for none */
    size_t index;
};

/* A sequence of a context. */
struct step_sequence {
    struct step_list *pass; /* its latest */
    int64_t request;
    int64_t iteration;
    bool has_sampled;
};

struct step_thread {
    const struct track *track;
    struct step_list *pass; /* its latest */

    VECTOR(struct step_ref) open;
    struct step_ref touched; /* by the last result */

    /* The steps that nodes are being added to, as indexes + 1. */
    size_t block;
    size_t leaf;
};

/* A text that was tokenized, and waits for the prefill that reads it. */
struct prompt {
    struct step_list *pass; /* with that one step */
    uint64_t process;
    uint32_t sequence_state; /* its number + 1, or 0 if that is not known */
};

struct step_builder {
    const struct trace *trace;
    step_set left_out;
    void (*tell)(void *context, const struct step_list *pass);
    void *context;
    bool has_batches;
    VECTOR(struct step_thread *) threads; /* of living threads */
    struct map sequence_state_keys;
    VECTOR(struct step_sequence) sequence_states;
    VECTOR(struct prompt) prompts;
    VECTOR(struct node_class) classes; /* by node */
};

static inline struct listed_step *step_at(struct step_ref ref)
{
    return &ref.pass->steps.items[ref.index];
}

/* pass.c */

struct step_list *pass_new(struct place place, uint64_t start);

/* Points `*holder` at a pass, or at NULL. A pass that nothing holds any more is told and freed. */
void pass_hold(struct step_builder *builder, struct step_list **holder, struct step_list *pass);

/* With the pass's request and iteration, if it has just one. Returns its index. */
size_t pass_add_step(struct step_list *pass, enum step step, int64_t layer, size_t depth,
                     uint64_t start);

struct step_details *details_of(struct listed_step *step);
void add_fault(struct step_list *pass, struct listed_step *step, const struct fault_event *fault);
struct dimensions dimensions_of(struct list shape);

/* prompts.c */

/* Returns its pass. */
struct step_list *prompt_begin(struct step_builder *builder, const struct track *track,
                               uint32_t sequence_state);

/* Moves the prompt that a part reads, if there is one, into its pass. */
void prompt_claim(struct step_builder *builder, const struct track *track, struct step_list *pass,
                  uint32_t sequence_state, struct list tokens);
void prompts_end(struct step_builder *builder);

/* nodes.c */

void tell_node(struct step_builder *builder, struct step_thread *thread, const struct span *span);

#endif
