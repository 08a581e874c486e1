/* Records a prompt that mtmd has put together from pieces as one text, as its model will read it.
 */
#include "target/probes/interpose/hook.h"
#include "target/probes/llama/mtmd.h"
#include "target/probes/llama/tokenize.h"
#include "target/recorder/recorder.h"

/* mtmd adds markers and special tokens of its own, so the text is spelled from the tokens. */
static void record_text(const struct llama_vocabulary *vocabulary, const int32_t *tokens,
                        size_t count)
{
    char text[2 * EVENT_MAX_TEXT];
    for (size_t first = 0, end = 0; first < count; first = end) {
        size_t size = 0;
        for (; end < count && size < EVENT_MAX_TEXT; end++) {
            bool exists = tokens[end] >= 0 && tokens[end] < llama.vocab_n_tokens(vocabulary);
            int32_t added = exists ? llama.token_to_piece(vocabulary, tokens[end], text + size,
                                                          EVENT_MAX_TEXT, 0, true)
                                   : 0;
            size += (size_t)MAX(added, 0);
        }
        sonde_tokenized(NULL, text, size, tokens + first, end - first);
    }
}

static void record_chunks(const struct llama_model *model, const struct mtmd_chunks *chunks)
{
    size_t total = 0;
    int32_t last = LLAMA_NO_TOKEN;
    for (size_t i = 0; i < mtmd.input_chunks_size(chunks); i++) {
        const struct mtmd_chunk *chunk = mtmd.input_chunks_get(chunks, i);
        size_t count = mtmd.input_chunk_get_n_tokens(chunk);
        const int32_t *tokens = mtmd.input_chunk_get_type(chunk) == MTMD_TEXT
                                    ? mtmd.input_chunk_get_tokens_text(chunk, &count)
                                    : NULL;
        if (tokens)
            record_text(llama.model_get_vocab(model), tokens, count);
        else if (sonde_step_enabled(NULL, SONDE_STEP_TOKENIZE))
            EMIT(TOKENIZED, tokenized, 0, .count = (int64_t)count, .continues = total > 0);
        total += count;
        last = tokens && count > 0 ? tokens[count - 1] : LLAMA_NO_TOKEN;
    }
    tokenize_note(total, last);
}

static void hear_pieces(const bool *unused)
{
    tokenize_ignore(false);
}

static void tokenize(struct hooked_call *call, const struct mtmd_context *context,
                     const struct mtmd_chunks *chunks)
{
    const struct llama_model *model = mtmd_model_of(context);
    if (!model)
        return;
    STEP_SCOPE(true, NULL, SONDE_STEP_TOKENIZE);
    __attribute__((cleanup(hear_pieces), unused)) const bool scope = true;
    tokenize_ignore(true);
    if (forward_call(call).integer == 0)
        record_chunks(model, chunks);
}

HOOK(mtmd_tokenize, const struct mtmd_context *context, const struct mtmd_chunks *chunks)
{
    tokenize(call, context, chunks);
}

HOOK(mtmd_tokenize_from_parts, const struct mtmd_context *context, const struct mtmd_chunks *chunks)
{
    tokenize(call, context, chunks);
}
