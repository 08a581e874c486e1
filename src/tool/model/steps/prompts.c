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
static void give_up_oldest(struct story *story)
{
    struct prompt oldest = story->prompts.items[0];
    memmove(story->prompts.items, story->prompts.items + 1, --story->prompts.count * sizeof oldest);
    vector_each (step, &oldest.pass->steps) {
        if (!oldest.strand && story->has_batches && step->faults.count == 0)
            oldest.pass->is_unwanted = true;
    }
    pass_hold(story, &oldest.pass, NULL);
}

struct pass *prompt_begin(struct story *story, const struct track *track, uint32_t strand)
{
    if (story->prompts.count == MAX_WAITING)
        give_up_oldest(story);
    struct prompt *prompt = vector_push(&story->prompts);
    *prompt = (struct prompt){NULL, track->process->number, strand};
    pass_hold(story, &prompt->pass, pass_new(NOWHERE, track->now));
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

static void move_into(struct story *story, size_t index, struct pass *pass)
{
    struct prompt prompt = story->prompts.items[index];
    struct prompt *after = story->prompts.items + index + 1;
    memmove(after - 1, after, (--story->prompts.count - index) * sizeof prompt);
    const struct batch_part *part = &pass->parts.items[pass->parts.count - 1];
    vector_each (step, &prompt.pass->steps) {
        step->request = part->request;
        step->iteration = part->iteration;
        *vector_push(&pass->steps) = *step;
    }
    prompt.pass->steps.count = 0;
    pass_hold(story, &prompt.pass, NULL);
}

/* A server's thread tokenizes, and then waits with that step as its latest. */
static void let_go_of_prompts(struct story *story)
{
    vector_each (narrator, &story->narrators) {
        struct step_ref *touched = &(*narrator)->touched;
        if (touched->pass && step_at(*touched)->step == STEP_TOKENIZE)
            pass_hold(story, &touched->pass, NULL);
    }
}

/* A prompt that a thread is still adding to has other holders, and stays. */
void prompt_claim(struct story *story, const struct track *track, struct pass *pass,
                  uint32_t strand, struct list tokens)
{
    let_go_of_prompts(story);
    bool has_own = false;
    for (size_t i = 0; i < story->prompts.count; i++) {
        const struct prompt *prompt = &story->prompts.items[i];
        if (prompt->strand == strand && prompt->pass->holders == 1) {
            move_into(story, i--, pass);
            has_own = true;
        }
    }
    for (size_t i = story->prompts.count; !has_own && i-- > 0;) {
        const struct prompt *prompt = &story->prompts.items[i];
        if (!prompt->strand && prompt->process == track->process->number &&
            prompt->pass->holders == 1 && prompt->pass->steps.count > 0 &&
            holds_tokens(prompt->pass->steps.items->details, tokens)) {
            move_into(story, i, pass);
            return;
        }
    }
}

void prompts_end(struct story *story)
{
    while (story->prompts.count > 0)
        give_up_oldest(story);
}
