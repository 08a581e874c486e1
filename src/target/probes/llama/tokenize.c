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

HOOK(int32_t, llama_tokenize, const struct llama_vocabulary *vocabulary, const char *text,
     int32_t size, int32_t *tokens, int32_t capacity, bool add_special, bool parse_special)
{
    __typeof__(&llama_tokenize) real = REAL(llama_tokenize);
    bool observed = library_observes(&llama_library, real);
    STEP_SCOPE(observed, NULL, SONDE_STEP_TOKENIZE);
    int32_t count = real(vocabulary, text, size, tokens, capacity, add_special, parse_special);
    if (observed && count > 0 && size >= 0) {
        was_called = true;
        sonde_tokenized(NULL, text, (size_t)size, tokens, (size_t)count);
    }
    return count;
}
