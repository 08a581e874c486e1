/* Hooks the tokenizer. */
#include "target/probes/llama/tokenize.h"

#include "target/probes/interpose/hook.h"
#include "target/probes/llama/llama.h"
#include "target/recorder/recorder.h"

enum {
    TEXTS_KEPT = 64
};

static _Atomic uint64_t texts;
static _Atomic uint64_t endings[TEXTS_KEPT];

static THREAD_LOCAL bool is_ignoring;

static uint64_t ending_of(int64_t count, int32_t last)
{
    return (uint64_t)count << 32 | (uint32_t)last;
}

bool tokenize_was_called(void)
{
    return texts > 0;
}

uint64_t tokenize_count(void)
{
    return texts;
}

bool tokenize_made(uint64_t skipped, int64_t count, int32_t last)
{
    uint64_t end = texts;
    for (uint64_t at = MAX(skipped, end - MIN(end, (uint64_t)TEXTS_KEPT)); at < end; at++) {
        if (endings[at % TEXTS_KEPT] == ending_of(count, last))
            return true;
    }
    return false;
}

void tokenize_ignore(bool ignores)
{
    is_ignoring = ignores;
}

void tokenize_note(size_t count, int32_t last)
{
    endings[texts++ % TEXTS_KEPT] = ending_of((int64_t)count, last);
}

HOOK(llama_tokenize, const struct llama_vocabulary *vocabulary, const char *text, int32_t size,
     const int32_t *tokens)
{
    if (is_ignoring || !library_observes(&llama_library, call->real))
        return;
    STEP_SCOPE(true, NULL, SONDE_STEP_TOKENIZE);
    int32_t count = forward_call(call).integer;
    if (count > 0 && size >= 0) {
        tokenize_note((size_t)count, tokens[count - 1]);
        sonde_tokenized(NULL, text, (size_t)size, tokens, (size_t)count);
    }
}
