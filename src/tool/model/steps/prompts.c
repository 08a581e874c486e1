/* Pairs tokenized texts with the prefills that read them.
 *
 * An engine says which request a text is for. llama.cpp does not, and it tokenizes templates and
 * stop words too, so there the tokens must match. */
#include "tool/model/steps/builder.h"

enum {
    MAX_WAITING = 256,
    TOKENS_COMPARED = 16
};

/* One that nothing read is told by itself, unless it is such a by-product. */
static void give_up_oldest(struct step_builder *builder)
{
    struct prompt oldest = builder->prompts.items[0];
    memmove(builder->prompts.items, builder->prompts.items + 1,
            --builder->prompts.count * sizeof oldest);
    vector_each (step, &oldest.pass->steps) {
        if (!oldest.sequence_state && builder->has_batches && step->faults.count == 0)
            oldest.pass->is_unwanted = true;
    }
    pass_hold(builder, &oldest.pass, NULL);
}

struct step_list *prompt_begin(struct step_builder *builder, const struct track *track,
                               uint32_t sequence_state)
{
    if (builder->prompts.count == MAX_WAITING)
        give_up_oldest(builder);
    struct prompt *prompt = vector_push(&builder->prompts);
    *prompt = (struct prompt){NULL, track->process->number, sequence_state};
    pass_hold(builder, &prompt->pass, pass_new(NOWHERE, track->now));
    return prompt->pass;
}

/* A server skips the start of a prompt that it has cached. Under --no-text anything matches. */
static bool holds_tokens(const struct step_details *details, struct list tokens)
{
    size_t count = MIN(tokens.count, (size_t)TOKENS_COMPARED);
    if (!details || details->token_count <= 0)
        return false;
    for (size_t at = 0; count > 0 && at + count <= details->tokens.count; at++) {
        if (memcmp(details->tokens.items + at, tokens.items, count * sizeof *tokens.items) == 0)
            return true;
    }
    return count == 0;
}

static void move_into(struct step_builder *builder, size_t index, struct step_list *pass)
{
    struct prompt prompt = builder->prompts.items[index];
    struct prompt *after = builder->prompts.items + index + 1;
    memmove(after - 1, after, (--builder->prompts.count - index) * sizeof prompt);
    const struct batch_part *part = &pass->parts.items[pass->parts.count - 1];
    vector_each (step, &prompt.pass->steps) {
        step->request = part->request;
        step->iteration = part->iteration;
        *vector_push(&pass->steps) = *step;
    }
    prompt.pass->steps.count = 0;
    pass_hold(builder, &prompt.pass, NULL);
}

/* A server's thread tokenizes, and then waits with that step as its latest. */
static void let_go_of_prompts(struct step_builder *builder)
{
    vector_each (thread, &builder->threads) {
        struct step_ref *touched = &(*thread)->touched;
        if (touched->pass && step_at(*touched)->step == STEP_TOKENIZE)
            pass_hold(builder, &touched->pass, NULL);
    }
}

/* A prompt that a thread is still adding to has other holders, and stays. */
void prompt_claim(struct step_builder *builder, const struct track *track, struct step_list *pass,
                  uint32_t sequence_state, struct list tokens)
{
    let_go_of_prompts(builder);
    bool has_own = false;
    for (size_t i = 0; i < builder->prompts.count; i++) {
        const struct prompt *prompt = &builder->prompts.items[i];
        if (prompt->sequence_state == sequence_state && prompt->pass->holders == 1) {
            move_into(builder, i--, pass);
            has_own = true;
        }
    }
    for (size_t i = builder->prompts.count; !has_own && i-- > 0;) {
        const struct prompt *prompt = &builder->prompts.items[i];
        if (!prompt->sequence_state && prompt->process == track->process->number &&
            prompt->pass->holders == 1 && prompt->pass->steps.count > 0 &&
            holds_tokens(prompt->pass->steps.items->details, tokens)) {
            move_into(builder, i, pass);
            return;
        }
    }
}

void prompts_end(struct step_builder *builder)
{
    while (builder->prompts.count > 0)
        give_up_oldest(builder);
}
