/* Records a prompt that mtmd has put together from pieces as one text, as its model will read it.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/hash.h"
#include "target/probes/interpose/hook.h"
#include "target/probes/interpose/registry.h"
#include "target/probes/llama/mtmd.h"
#include "target/probes/llama/tokenize.h"
#include "target/recorder/recorder.h"

enum {
    LONGEST_PIECE = 256
};

struct whole_prompt {
    int32_t *tokens;
    size_t count;
    size_t token_capacity;
    char *text;
    size_t size;
    size_t text_capacity;
};

static bool has_room_for_piece(struct whole_prompt *prompt)
{
    return RESERVE(prompt->text, prompt->text_capacity, prompt->size + LONGEST_PIECE);
}

/* mtmd adds markers and special tokens of its own, so the text is spelled from the tokens. */
static void add_text(struct whole_prompt *prompt, const struct llama_vocabulary *vocabulary,
                     const int32_t *tokens, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        prompt->tokens[prompt->count++] = tokens[i];
        if (tokens[i] < 0 || tokens[i] >= llama.vocab_n_tokens(vocabulary) ||
            !has_room_for_piece(prompt))
            continue;
        int32_t size = llama.token_to_piece(vocabulary, tokens[i], prompt->text + prompt->size,
                                            LONGEST_PIECE, 0, true);
        prompt->size += (size_t)MAX(size, 0);
    }
}

/* A server names an image by a hash of its bytes, and so knows it again. Its tokens get one id
 * below -1 that follows from that name. */
static void add_media(struct whole_prompt *prompt, const struct mtmd_chunk *chunk, size_t count)
{
    struct text name = text_of(mtmd.input_chunk_get_id(chunk));
    uint32_t hash = name.size > 0 ? (uint32_t)hash_bytes(name.bytes, name.size) >> 2 : 0;
    for (size_t i = 0; i < count; i++)
        prompt->tokens[prompt->count++] = -2 - (int32_t)hash;
    if (has_room_for_piece(prompt))
        prompt->size += (size_t)snprintf(
            prompt->text + prompt->size, LONGEST_PIECE, "<%s %.0" PRIx32 ">",
            mtmd.input_chunk_get_type(chunk) == MTMD_AUDIO ? "sound" : "image", hash);
}

static void record_chunks(const struct llama_model *model, const struct mtmd_chunks *chunks)
{
    OWN_WORK();
    struct whole_prompt prompt = {0};
    bool is_whole = true;
    for (size_t i = 0; is_whole && i < mtmd.input_chunks_size(chunks); i++) {
        const struct mtmd_chunk *chunk = mtmd.input_chunks_get(chunks, i);
        size_t count = mtmd.input_chunk_get_n_tokens(chunk);
        const int32_t *tokens = mtmd.input_chunk_get_type(chunk) == MTMD_TEXT
                                    ? mtmd.input_chunk_get_tokens_text(chunk, &count)
                                    : NULL;
        is_whole = RESERVE(prompt.tokens, prompt.token_capacity, prompt.count + count);
        if (is_whole && tokens)
            add_text(&prompt, llama.model_get_vocab(model), tokens, count);
        else if (is_whole && count > 0)
            add_media(&prompt, chunk, count);
    }
    if (is_whole && prompt.count > 0) {
        tokenize_note(prompt.count, prompt.tokens[prompt.count - 1]);
        recorder_tokenized_with_media((struct text){prompt.text, prompt.size}, prompt.tokens,
                                      prompt.count);
    }
    free(prompt.tokens);
    free(prompt.text);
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
