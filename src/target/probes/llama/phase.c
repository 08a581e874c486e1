/* The rules for phases. docs/llama-cpp.md states them. */
#include "target/probes/llama/phase.h"

#include "target/probes/llama/tokenize.h"

/* The benchmarks warm up with batches like their real ones, and then clear the context's memory. */
static bool warms_up_until_cleared;
static bool is_llama_bench;
static THREAD_LOCAL struct context *warming;

/* glibc passes main's arguments to constructors too. */
__attribute__((constructor)) static void recognize_llama_bench(int argc, char **argv)
{
    is_llama_bench = argc > 0 && strcmp(basename(argv[0]), "llama-bench") == 0;
    warms_up_until_cleared =
        is_llama_bench || (argc > 0 && strcmp(basename(argv[0]), "llama-batched-bench") == 0);
    for (int i = 1; i < argc; i++)
        warms_up_until_cleared &= !is_llama_bench || strcmp(argv[i], "--no-warmup") != 0;
}

bool program_is_llama_bench(void)
{
    return is_llama_bench;
}

void phase_memory_cleared(void)
{
    if (warming && warming->has_computed)
        warming->is_warm = true;
    warming = NULL;
}

/* llama.cpp's programs warm up with BOS and EOS, and try out the cache with two zeros.
 * ik_llama.cpp's warm up with BOS alone. */
static bool looks_like_warmup(const struct context *context)
{
    const struct entries *batch = &context->batch;
    if (batch->count > 2)
        return false;
    const struct llama_vocabulary *vocabulary = llama.model_get_vocab(context->model);
    int32_t bos = llama.vocab_bos(vocabulary);
    int32_t eos = llama.vocab_eos(vocabulary);
    int32_t first = batch->items[0].token;
    if (batch->count == 1)
        return bos == LLAMA_NO_TOKEN ? first == MAX(eos, 0)
                                     : first == bos && batch_layout == BATCH_EARLY;
    int32_t second = batch->items[1].token;
    return first != LLAMA_NO_TOKEN &&
           ((first == bos && second == eos) || (first == 0 && second == 0));
}

bool phase_is_warmup(struct context *context)
{
    if (context->is_warm)
        return false;
    if (warms_up_until_cleared)
        warming = context;
    else
        context->is_warm = !looks_like_warmup(context);
    return !context->is_warm;
}

/* Sequences that share a prompt all sample from the logits of one. */
static bool was_drawn(const struct context *context, const struct entry *entry)
{
    for (size_t i = 0; i < context->drawn_count; i++) {
        if (context->drawn[i] == entry->token)
            return entry->position > 0;
    }
    return false;
}

enum phase phase_of_part(struct context *context, const struct entry *entries, size_t count)
{
    const struct sequence *sequence = context_sequence(context, entries[0].sequence);
    const struct sequence_history *history = context_history(context, entries[0].sequence);
    /* A prompt that is the last one with its answer has all but one token cached, and so looks like
     * decoding. */
    if (history->awaits_prompt ||
        (!history->is_marked && count == 1 &&
         tokenize_made(history->tokenized, (int64_t)entries->position + 1, entries->token)))
        return PHASE_PREFILL;
    /* Several tokens are one step of decoding when they are a draft, to be checked one by one. */
    bool all_are_outputs = true;
    for (size_t i = 0; i < count; i++)
        all_are_outputs &= entries[i].is_output;
    bool continues = sequence->was_sampled
                         ? sequence->sampled == entries[0].token && all_are_outputs
                         : count == 1 && (sequence->logits_were_read || !tokenize_was_called());
    /* A cache that cannot be rolled back is restored, and what was accepted is computed again. */
    continues |= count > 1 && all_are_outputs && history->draft_position > 0 &&
                 entries->position == history->draft_position;
    continues |= count == 1 && all_are_outputs && was_drawn(context, entries);
    return continues ? PHASE_DECODE : PHASE_PREFILL;
}
