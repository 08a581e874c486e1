/* Holds the step that tokenized a text until it is known which pass reads that. */
#include "tool/model/steps/builder.h"

struct step_list *tokenizing_begin(struct step_builder *builder, const struct track *track,
                                   const struct event *event)
{
    struct step_list *pass = pass_new(track->outside, track->now);
    struct waiting_prompt *prompt = vector_push(&builder->prompts);
    *prompt = (struct waiting_prompt){event->prompt, NULL, event->slot != 0};
    pass_hold(builder, &prompt->pass, pass);
    return pass;
}

/* A server's thread tokenizes, and then waits with that step as its latest. */
static void let_go_of(struct step_builder *builder, const struct step_list *pass)
{
    vector_each (thread, &builder->threads) {
        if ((*thread)->touched.pass == pass)
            pass_hold(builder, &(*thread)->touched.pass, NULL);
    }
}

void tokenizing_place(struct step_builder *builder, uint64_t number, struct step_list *pass,
                      const struct request *request)
{
    size_t at = 0;
    while (at < builder->prompts.count && builder->prompts.items[at].number != number)
        at++;
    if (at == builder->prompts.count)
        return;
    struct waiting_prompt prompt = builder->prompts.items[at];
    memmove(builder->prompts.items + at, builder->prompts.items + at + 1,
            (--builder->prompts.count - at) * sizeof prompt);

    /* One that a thread is still adding to has other holders, and stays. */
    if (request)
        let_go_of(builder, prompt.pass);
    bool moves = request && pass && prompt.pass->holders == 1;
    vector_each (step, &prompt.pass->steps) {
        /* llama.cpp tokenizes templates and stop words too. */
        prompt.pass->is_unwanted |=
            !prompt.has_request && builder->has_batches && step->faults.count == 0;
        if (!moves)
            continue;
        step->request = (int64_t)request->number;
        step->iteration = 0;
        *vector_push(&pass->steps) = *step;
    }
    if (moves)
        prompt.pass->steps.count = 0;
    pass_hold(builder, &prompt.pass, NULL);
}

void tokenizing_end(struct step_builder *builder)
{
    while (builder->prompts.count > 0)
        tokenizing_place(builder, builder->prompts.items[0].number, NULL, NULL);
}
