/* What the parts of the story share. */
#ifndef TOOL_MODEL_STEPS_BUILDER_H
#define TOOL_MODEL_STEPS_BUILDER_H

#include "tool/model/steps/list.h"

/* A step that is still being added to. It holds its pass. */
struct step_ref {
    struct pass *pass; /* NULL for none */
    size_t index;
};

/* A sequence of a context. */
struct strand {
    struct pass *pass; /* its latest */
    int64_t request;
    int64_t iteration;
    bool has_sampled;
};

struct narrator {
    const struct track *track;
    struct pass *pass; /* its latest */

    VECTOR(struct step_ref) open;
    struct step_ref touched; /* by the last result */

    /* The steps that nodes are being added to, as indexes + 1. */
    size_t block;
    size_t leaf;
};

/* A text that was tokenized, and waits for the prefill that reads it. */
struct prompt {
    struct pass *pass; /* with that one step */
    uint64_t process;
    uint32_t strand; /* its number + 1, or 0 if that is not known */
};

struct story {
    const struct trace *trace;
    step_set left_out;
    void (*tell)(void *context, const struct pass *pass);
    void *context;
    bool has_batches;
    VECTOR(struct narrator *) narrators; /* of living threads */
    struct map strand_keys;
    VECTOR(struct strand) strands;
    VECTOR(struct prompt) prompts;
    VECTOR(struct node_class) classes; /* by node */
};

static inline struct told_step *step_at(struct step_ref ref)
{
    return &ref.pass->steps.items[ref.index];
}

/* pass.c */

struct pass *pass_new(struct place place, uint64_t start);

/* Points `*holder` at a pass, or at NULL. A pass that nothing holds any more is told and freed. */
void pass_hold(struct story *story, struct pass **holder, struct pass *pass);

/* With the pass's request and iteration, if it has just one. Returns its index. */
size_t pass_add_step(struct pass *pass, enum step step, int64_t layer, size_t depth,
                     uint64_t start);

struct step_details *details_of(struct told_step *step);
void add_fault(struct pass *pass, struct told_step *step, const struct fault_event *fault);
struct dimensions dimensions_of(struct list shape);

/* prompts.c */

/* Returns its pass. */
struct pass *prompt_begin(struct story *story, const struct track *track, uint32_t strand);

/* Moves the prompt that a part reads, if there is one, into its pass. */
void prompt_claim(struct story *story, const struct track *track, struct pass *pass,
                  uint32_t strand, struct list tokens);
void prompts_end(struct story *story);

/* nodes.c */

void tell_node(struct story *story, struct narrator *narrator, const struct span *span);

#endif
