/* The remedies, for llama.cpp and for any other engine. */
#include "tool/dialect/remedies.h"

#include <inttypes.h>

#include "tool/base/vector.h"

static const struct {
    const char *llama_cpp;
    const char *other;
} remedies[REMEDY_LIMIT] = {
    [REMEDY_NO_FREE_SLOT] =
        {"Serve more at once with -np {}, and raise -c in proportion, since the "
         "slots share it. Each request then gets its tokens more slowly.",
         "Serve more requests at once: up to {} were in flight."},
    [REMEDY_QUEUED_BEHIND_PROMPT] =
        {"Prompts are computed one after another. Keep long ones cached "
         "or short, or give them a server of their own.",
         "Compute long prompts in parts, and let short ones in "
         "between."},
    [REMEDY_STALLED] =
        {"With -b {} the streams get a token after each small part of a prompt, "
         "which then takes longer. With --no-cont-batching a prompt waits until they "
         "end.",
         "Compute prompts in parts of about {} tokens, and decode between those."},
    [REMEDY_SHIFTED] = {"Raise -c to at least {}, or protect the start of the prompt with --keep.",
                        "Give each request a context of at least {} tokens."},
    [REMEDY_CONTEXT_FULL] = {"Raise -c to more than {}, or lower -np, since the slots share it.",
                             "Raise the context to more than {} tokens."},
    [REMEDY_SHARED_CACHE_FULL] =
        {"Raise -c to {}, or lower -np, since all slots share one KV cache.",
         "Raise the KV cache to {} tokens, or serve fewer at once."},
    [REMEDY_BATCH_TOO_SMALL] = {"Raise -ub and -b to at least {}, or send shorter texts.",
                                "Raise the batch size to at least {}, or send shorter texts."},
    [REMEDY_SLEPT] = {"Raise --sleep-idle-seconds, or leave it out, to keep the model loaded.",
                      "Keep the model loaded between requests."},
    [REMEDY_SWAPPED] = {"Raise the router's --models-max to {}, if the models fit in memory "
                        "together.",
                        "Keep all {} models loaded, if they fit in memory together."},
};

bool is_llama_cpp(struct text runtime)
{
    return text_equal(runtime, text_of("llama.cpp"));
}

const char *with_number(const char *words, uint64_t number)
{
    string_builder out = {0};
    for (const char *gap; (gap = strstr(words, "{}")); words = gap + strlen("{}"))
        append_format(&out, "%.*s%" PRIu64, (int)(gap - words), words, number);
    append(&out, text_of(words));
    return out.items;
}

const char *remedy_for(struct text runtime, enum remedy remedy, uint64_t number)
{
    return with_number(is_llama_cpp(runtime) ? remedies[remedy].llama_cpp : remedies[remedy].other,
                       number);
}
