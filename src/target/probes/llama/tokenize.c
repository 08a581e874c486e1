/* Hooks the tokenizer. */
#include "target/probes/llama/tokenize.h"

#include "target/probes/interpose/hook.h"
#include "target/probes/llama/llama.h"
#include "target/recorder/recorder.h"

static atomic_bool was_called;

bool tokenize_was_called(void)
{
    return was_called;
}

HOOK(llama_tokenize, const struct llama_vocabulary *vocabulary, const char *text, int32_t size,
     const int32_t *tokens)
{
    if (!library_observes(&llama_library, call->real))
        return;
    STEP_SCOPE(true, NULL, SONDE_STEP_TOKENIZE);
    int32_t count = forward_call(call).integer;
    if (count > 0 && size >= 0) {
        was_called = true;
        sonde_tokenized(NULL, text, (size_t)size, tokens, (size_t)count);
    }
}
