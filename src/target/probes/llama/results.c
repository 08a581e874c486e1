/* Hooks the calls that read logits and embeddings, and so wait for the backend. */
#include "target/probes/llama/results.h"

#include "target/probes/interpose/hook.h"
#include "target/probes/llama/context.h"
#include "target/probes/llama/logit_samples.h"
#include "target/probes/llama/sampling.h"
#include "target/recorder/recorder.h"

/* A negative index counts outputs from the end. */
static const struct entry *output_at(const struct entries *batch, int32_t index)
{
    if (index >= 0)
        return (size_t)index < batch->count ? &batch->items[index] : NULL;
    for (size_t i = batch->count; i-- > 0;) {
        if (batch->items[i].is_output && ++index == 0)
            return &batch->items[i];
    }
    return NULL;
}

static void note_read(const struct llama_context *context, int32_t index)
{
    struct context *state = context_find(context);
    const struct entry *entry = state ? output_at(&state->batch, index) : NULL;
    if (!entry)
        return;
    sampling_serves(context, entry->sequence, entry->position);
    context_sequence(state, entry->sequence)->logits_were_read = true;
}

/* A backend may still be computing when the batch's call returns. The first read waits for it. */
static bool takes_results(const struct llama_context *context)
{
    struct context *state = context_find(context);
    if (!state || !state->results_pending)
        return false;
    state->results_pending = false;
    return true;
}

static void wait_for_results(struct hooked_call *call, const struct llama_context *context)
{
    if (!takes_results(context))
        return;
    STAGE_SCOPE(true, STAGE_WAIT, "wait for results");
    WORK_SCOPE(true);
    forward_call(call);
}

HOOK(llama_synchronize, struct llama_context *context)
{
    wait_for_results(call, context);
}

/* One row for each sequence and batch, since a perplexity run reads them all; but of a draft, each
 * that is checked. */
static void tell_logits(struct llama_context *context, int32_t index, const float *logits,
                        bool is_first_row)
{
    struct context *state = context_find(context);
    const struct entry *entry = state && logits ? output_at(&state->batch, index) : NULL;
    struct sequence *sequence = entry ? context_sequence(state, entry->sequence) : NULL;
    if (!sequence || !state->is_warm || state->as_draft)
        return;
    bool is_sampled = recorder_wants_logits();
    if (is_sampled)
        sample_prompt_logits(context, state);
    size_t number = (size_t)(entry - state->batch.items) + 1;
    bool is_decode = context_history(state, entry->sequence)->phase == PHASE_DECODE;
    if (is_decode ? number <= sequence->logits_told : sequence->logits_told > 0)
        return;
    sequence->logits_told = number;
    if (backend_samples(context, index))
        return;
    int32_t count = llama.vocab_n_tokens(llama.model_get_vocab(state->model));
    /* Only llama.cpp knows the row: with embeddings, it has more outputs than were asked for. */
    if (is_first_row)
        logits = llama.get_logits_ith ? llama.get_logits_ith(context, (int32_t)number - 1) : NULL;
    if (!logits)
        return;
    sonde_tensor row = sonde_matrix(SONDE_F32, logits, 1, count);
    recorder_logits_at(context_request(state, entry->sequence), entry->position, &row);
    if (is_sampled && is_decode)
        sample_decoded_logits(state, entry, logits);
}

HOOK(llama_get_logits, struct llama_context *context)
{
    results_prepare(context, -1);
    if (context_find(context))
        tell_logits(context, -1, forward_call(call).pointer, true);
}

HOOK(llama_get_logits_ith, struct llama_context *context, int32_t index)
{
    results_prepare(context, index);
    if (context_find(context))
        tell_logits(context, index, forward_call(call).pointer, false);
}

/* A context that pools, or keeps no cache, has then done all that it can for the sequence. */
static void take_embedding(struct context *state, int32_t sequence)
{
    if (state && state->answers_at_once && !state->as_draft && sequence >= 0)
        sonde_request_end(state->requests[sequence % SEQUENCE_SLOTS], SONDE_ENDED_STOP);
}

HOOK(llama_get_embeddings, struct llama_context *context)
{
    wait_for_results(call, context);
    struct context *state = context_find(context);
    for (size_t i = 0; state && i < state->batch.count; i++) {
        if (state->batch.items[i].is_output)
            take_embedding(state, state->batch.items[i].sequence);
    }
}

HOOK(llama_get_embeddings_ith, struct llama_context *context, int32_t index)
{
    wait_for_results(call, context);
    struct context *state = context_find(context);
    const struct entry *entry = state ? output_at(&state->batch, index) : NULL;
    if (entry)
        take_embedding(state, entry->sequence);
}

HOOK(llama_get_embeddings_seq, struct llama_context *context, int32_t sequence)
{
    wait_for_results(call, context);
    take_embedding(context_find(context), sequence);
}

/* The token that a backend sampled as part of the graph, if it did. */
HOOK(llama_get_sampled_token_ith, struct llama_context *context, int32_t index)
{
    if (!context_find(context))
        return;
    note_read(context, index);
    bool waits = takes_results(context);
    STAGE_SCOPE(waits, STAGE_WAIT, "wait for results");
    WORK_SCOPE(waits);
    int32_t token = forward_call(call).integer;
    if (token != LLAMA_NO_TOKEN)
        sampling_backend_chose(token);
}

void results_prepare(struct llama_context *context, int32_t index)
{
    note_read(context, index);
    if (!takes_results(context))
        return;
    STAGE_SCOPE(true, STAGE_WAIT, "wait for results");
    WORK_SCOPE(true);
    llama.synchronize(context);
}
