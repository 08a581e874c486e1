/* Finds the rows of logits to sample, and the text of the tokens around them. */
#include "target/probes/llama/logit_samples.h"

#include "core/tensor/logit_sample.h"
#include "target/recorder/recorder.h"

static const struct llama_vocabulary *vocabulary_of(const struct context *state)
{
    return llama.model_get_vocab(state->model);
}

static void tell_text(const struct context *state, sonde_request *request, int32_t token)
{
    char text[EVENT_MAX_TEXT];
    if (token < 0 || llama.vocab_type(vocabulary_of(state)) == LLAMA_NO_VOCABULARY)
        return;
    int32_t size = llama.token_to_piece(vocabulary_of(state), token, text, sizeof text, 0, true);
    if (size >= 0)
        recorder_token_text(request, token, (struct text){text, (size_t)size});
}

/* `untold` is the first entry of its part whose text has not been told. Returns the next. */
static const struct entry *sample_row(struct context *state, const struct entry *untold,
                                      const struct entry *entry, const float *logits)
{
    sonde_request *request = context_request(state, entry->sequence);
    sonde_tensor row = {logits, SONDE_F32, 1, {llama.vocab_n_tokens(vocabulary_of(state))}};
    int32_t best = recorder_sample_logits(request, entry->position, &row);
    if (best < 0)
        return untold;
    for (const struct entry *at = entry - MIN(entry - untold, TOKENS_QUOTED - 1); at <= entry; at++)
        tell_text(state, request, at->token);
    tell_text(state, request, best);
    return entry + 1;
}

void sample_decoded_logits(struct context *state, const struct entry *entry, const float *logits)
{
    sample_row(state, entry, entry, logits);
}

static void sample_part(struct llama_context *context, struct context *state,
                        const struct entry *first, size_t count)
{
    const struct entry *untold = first;
    for (const struct entry *entry = first; entry < first + count; entry++) {
        int32_t index = (int32_t)(entry - state->batch.items);
        const float *logits = entry->is_output && !backend_samples(context, index)
                                  ? llama.get_logits_ith(context, index)
                                  : NULL;
        if (logits)
            untold = sample_row(state, untold, entry, logits);
    }
}

void sample_prompt_logits(struct llama_context *context, struct context *state)
{
    if (!state->has_unsampled_logits || !llama.get_logits_ith)
        return;
    state->has_unsampled_logits = false;
    const struct entry *first = state->batch.items;
    for (size_t i = 0; i < state->part_count; first += state->parts[i++].count) {
        if (state->parts[i].pass == PHASE_PREFILL)
            sample_part(context, state, first, state->parts[i].count);
    }
}
