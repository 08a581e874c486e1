/* The server samples all that it accepts of a draft first. Then it turns these tokens into text,
 * one by one, until the answer ends. */
#include "target/probes/llama/delivery.h"

#include "target/probes/interpose/hook.h"
#include "target/recorder/recorder.h"

static THREAD_LOCAL const struct llama_context *last_sampled;

void delivery_sampled(const struct llama_context *context, int32_t sequence, int32_t position,
                      int32_t token)
{
    struct context *state = context_find(context);
    struct delivery *delivery = &state->delivery;
    if (delivery->batch != state->batches || delivery->sequence != sequence) {
        delivery->batch = state->batches;
        delivery->sequence = sequence;
        delivery->position = position;
        delivery->count = 0;
    }
    if (delivery->count < COUNT_OF(delivery->tokens))
        delivery->tokens[delivery->count] = token;
    delivery->count++;
    delivery->sent = 0;
    last_sampled = delivery->count > 1 ? context : NULL;
}

/* A negative result asks for more room, and the call comes again. */
HOOK(llama_token_to_piece, const struct llama_vocabulary *vocabulary, int32_t token)
{
    struct context *state = last_sampled ? context_find(last_sampled) : NULL;
    struct delivery *delivery = state ? &state->delivery : NULL;
    if (delivery && delivery->sent < MIN(delivery->count, COUNT_OF(delivery->tokens)) &&
        delivery->tokens[delivery->sent] == token && forward_call(call).integer >= 0)
        delivery->sent++;
}

void delivery_ends(const struct llama_context *context, int32_t sequence)
{
    struct context *state = context_find(context);
    const struct delivery *delivery = &state->delivery;
    if (context != last_sampled || delivery->sequence != sequence)
        return;
    last_sampled = NULL;
    if (delivery->sent > 0 && delivery->sent < MIN(delivery->count, COUNT_OF(delivery->tokens)))
        recorder_slot_changed(context_request(state, sequence), SLOT_STOPPED,
                              delivery->position + (int64_t)delivery->sent - 1);
}
