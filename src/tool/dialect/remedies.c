/* The remedies, for llama.cpp, for Ollama, for vLLM and for any other engine. */
#include "tool/dialect/remedies.h"

#include <inttypes.h>

#include "tool/base/vector.h"
#include "tool/dialect/backends.h"
#include "tool/dialect/pytorch.h"

static const struct {
    const char *llama_cpp;
    const char *other;
} remedies[REMEDY_LIMIT] = {
    [REMEDY_PREFIX_CHANGED] =
        {"Have the client leave out what changes, or put it at the end of the prompt. If it only "
         "drops text there, such as old turns, --cache-reuse 32 keeps the rest.",
         "Leave out what changes, or put it at the end of the prompt."},
    [REMEDY_EVICTED] = {"Let the server keep other conversations in memory, with --cache-ram 8192 "
                        "(MiB). Or raise -np, and send each conversation's own id_slot.",
                        "Keep the cached prompts of more conversations."},
    [REMEDY_EVICTED_BY_ALIKE] =
        {"Raise -np, and send each conversation's own id_slot. The server does not save a slot of "
         "which the next request reuses half.",
         "Let conversations share the start of a prompt without replacing each other."},
    [REMEDY_EVICTED_FROM_MEMORY] =
        {"Raise --cache-ram, so that all conversations fit. If the client sends id_slot, give each "
         "conversation its own, and pass --no-cache-idle-slots.",
         "Keep the cached prompts of more conversations."},
    [REMEDY_OTHER_SLOT] = {"Send the same id_slot all through a conversation. Or send none, and "
                           "leave --slot-prompt-similarity at its default.",
                           "Serve each conversation where its prompt is cached."},
    [REMEDY_SLIDING_WINDOW] = {"Pass --swa-full, which keeps all positions and takes more memory.",
                               "Keep the positions that have left the window."},
    [REMEDY_RECURRENT] = {"The state can only go back to a checkpoint. Leave --ctx-checkpoints on, "
                          "and have the client only add to its prompts.",
                          "Keep checkpoints of the state, and only add to a prompt."},
    [REMEDY_CACHE_UNUSED] =
        {"Do not send \"cache_prompt\": false or pass --no-cache-prompt, and keep a conversation's "
         "LoRA adapters the same.",
         "Keep a request's KV cache, and compute only what the next turn adds."},
    [REMEDY_CACHE_RELOADED] =
        {"Keep the model loaded: raise --sleep-idle-seconds, or the router's --models-max.",
         "Keep the model loaded between requests."},
    [REMEDY_SAVED_PROMPTS] =
        {"It grows up to --cache-ram, which is 8192 MiB unless you set it. Lower that, or pass "
         "--cache-ram 0. Conversations that no longer fit are then computed again.",
         "Limit the cache."},
    [REMEDY_CHECKPOINTS] = {"Each slot keeps up to --ctx-checkpoints of them, and saved prompts "
                            "keep theirs. Lower that, or --cache-ram.",
                            "Keep fewer of them."},
    [REMEDY_NO_FREE_SLOT] =
        {"Serve more at once with -np {}, and raise -c in proportion, since the "
         "slots share it. Each request then gets its tokens more slowly.",
         "Serve more requests at once: up to {} were in flight."},
    [REMEDY_QUEUED_BEHIND_PROMPT] =
        {"Prompts are computed one after another. Keep long ones cached "
         "or short, or give them a server of their own.",
         "Compute long prompts in parts, and let short ones in "
         "between."},
    [REMEDY_NOT_ITS_TURN] = {"A request waits beside a free slot under --no-cont-batching, for the "
                             "slot that its id_slot names, or for as many slots as its n.",
                             "Let new requests join those that are running."},
    [REMEDY_NO_ROOM_IN_CACHE] = {"Raise -c.", "Enlarge the KV cache."},
    [REMEDY_PREEMPTED] = {"Raise -c, or lower -np.",
                          "Enlarge the KV cache, or serve fewer requests at once."},
    [REMEDY_STALLED] =
        {"With -b {} the streams get a token after each small part of a prompt, "
         "which then takes longer. With --no-cont-batching a prompt waits until they "
         "end.",
         "Compute prompts in parts of about {} tokens, and decode between those."},
    [REMEDY_SHIFTED] = {"Raise -c to more than {}, or protect the start of the prompt with "
                        "llama.cpp's own --keep.",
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

#define SET_NUM_CTX                                                                              \
    "in the request's options, with PARAMETER num_ctx in the Modelfile, or for all models with " \
    "OLLAMA_CONTEXT_LENGTH."
#define KEEP_CONVERSATIONS                                                                       \
    "Raise OLLAMA_NUM_PARALLEL, so that each conversation has a slot. In Ollama 0.24, also set " \
    "OLLAMA_MULTIUSER_CACHE=1."
#define KEEP_LOADED                                                                              \
    "Keep it loaded: raise keep_alive in the request, or OLLAMA_KEEP_ALIVE, where -1 means for " \
    "ever."

/* Where it has none, the words for any other engine hold. */
static const char *const in_ollama[REMEDY_LIMIT] = {
    [REMEDY_EVICTED] = KEEP_CONVERSATIONS,
    [REMEDY_EVICTED_BY_ALIKE] = KEEP_CONVERSATIONS,
    [REMEDY_EVICTED_FROM_MEMORY] = KEEP_CONVERSATIONS,
    [REMEDY_SLIDING_WINDOW] = "Have the client only add to its prompts.",
    [REMEDY_RECURRENT] = "Have the client only add to its prompts.",
    [REMEDY_CACHE_UNUSED] = KEEP_CONVERSATIONS,
    [REMEDY_CACHE_RELOADED] = KEEP_LOADED " And send the same num_ctx with every request.",
    [REMEDY_SAVED_PROMPTS] = "Ollama's llama-server saves up to 8192 MiB of prompts. Set "
                             "LLAMA_ARG_CACHE_RAM for the server to fewer MiB.",
    [REMEDY_NO_FREE_SLOT] = "Serve more at once with OLLAMA_NUM_PARALLEL={}. Each slot takes the "
                            "memory for a whole num_ctx, and each request gets its tokens more "
                            "slowly.",
    [REMEDY_QUEUED_BEHIND_PROMPT] = "Keep long prompts cached or short, or lower num_batch, so "
                                    "that others come in between their parts.",
    [REMEDY_NOT_ITS_TURN] = "Raise OLLAMA_NUM_PARALLEL. Some architectures get one slot whatever "
                            "it says, which Ollama's log then mentions.",
    [REMEDY_STALLED] = "With the option num_batch {} the streams get a token after each small part "
                       "of a prompt, which then takes longer.",
    [REMEDY_SHIFTED] = "Raise num_ctx to more than {}: " SET_NUM_CTX,
    [REMEDY_CONTEXT_FULL] = "Raise num_ctx to more than {}: " SET_NUM_CTX,
    [REMEDY_SHARED_CACHE_FULL] = "Raise num_ctx: " SET_NUM_CTX,
    [REMEDY_BATCH_TOO_SMALL] = "Raise the option num_batch to at least {}, or send shorter texts.",
    [REMEDY_SLEPT] = KEEP_LOADED,
    [REMEDY_SWAPPED] = "If it made room for the other, raise OLLAMA_MAX_LOADED_MODELS to {}, or "
                       "lower num_ctx until they fit in memory together. If it only ran out of "
                       "time, raise keep_alive or OLLAMA_KEEP_ALIVE.",
    [REMEDY_SETTINGS_CHANGED] = "Ollama loads a model again whenever a request needs another "
                                "num_ctx, num_batch, num_thread or num_gpu. Have all clients send "
                                "the same options, or set them in the Modelfile and send none.",
    [REMEDY_RELOADED] = "What was read of Ollama's log does not say why. Have all clients send the "
                        "same num_ctx, or raise OLLAMA_KEEP_ALIVE or OLLAMA_MAX_LOADED_MODELS.",
    [REMEDY_CHAT_SHORTENED] = "Raise num_ctx: " SET_NUM_CTX,
};

#define ENLARGE_CACHE                                                                        \
    "Enlarge the KV cache with --gpu-memory-utilization or --kv-cache-memory-bytes, or fit " \
    "more in with --kv-cache-dtype fp8."

/* The same. vllm.LLM has an argument for each flag. */
static const char *const in_vllm[REMEDY_LIMIT] = {
    [REMEDY_EVICTED] = "vLLM keeps a prefix only until it needs the blocks. " ENLARGE_CACHE,
    [REMEDY_CACHE_UNUSED] = "Pass --enable-prefix-caching.",
    [REMEDY_NO_FREE_SLOT] = "Serve more at once with --max-num-seqs {}, if the KV cache has room "
                            "for them. Each request then gets its tokens more slowly.",
    [REMEDY_QUEUED_BEHIND_PROMPT] = "Set --long-prefill-token-threshold below "
                                    "--max-num-batched-tokens, so that one prompt cannot fill a "
                                    "whole step.",
    [REMEDY_NOT_ITS_TURN] = "Raise --max-num-batched-tokens. A request also waits while its "
                            "grammar is compiled, or for a place among --max-loras.",
    [REMEDY_NO_ROOM_IN_CACHE] = ENLARGE_CACHE,
    [REMEDY_PREEMPTED] = ENLARGE_CACHE " With a lower --max-num-seqs, requests wait before they "
                                       "begin, and fewer are computed twice.",
    [REMEDY_STALLED] = "Lower --max-num-batched-tokens or --long-prefill-token-threshold. The "
                       "streams then get a token after each small part of a prompt, which takes "
                       "longer.",
    [REMEDY_CONTEXT_FULL] = "Raise --max-model-len to more than {}, if the model allows that.",
};

/* For the findings whose usual hint names a flag of llama.cpp's. */
struct hint {
    const char *code;
    const char *hint;
};

static const struct hint onnx_hints[] = {
    {"cpu-fallback", "The provider lacks these ops, or these types or this opset of them. `--view "
                     "ops` names each node. Replace them in the model, or try a newer provider."},
    {"oversubscribed", "Stop the other work, or lower intra_op_num_threads in the SessionOptions. "
                       "Each session has threads of its own."},
    {"paging", "Free some memory, or take a smaller model."},
    {0},
};

static const struct hint vllm_hints[] = {
    {"oversubscribed", "Stop the other work. vLLM needs a core for its API server, one for its "
                       "engine, and on the CPU those that VLLM_CPU_OMP_THREADS_BIND names."},
    {"paging", "Free some memory, or take a smaller model. On the CPU, lower "
               "--kv-cache-memory-bytes."},
    {0},
};

static const struct hint ollama_hints[] = {
    {"oversubscribed", "Stop the other work, or lower the option num_thread to the number of "
                       "physical cores. Each loaded model has threads of its own."},
    {"paging", "Set the option use_mmap to false, which reads the weights beforehand. If they do "
               "not fit, take a smaller quantisation, or lower num_ctx or OLLAMA_NUM_PARALLEL."},
    {"cpu-fallback", "`ollama ps` shows how much of the model is on the GPU. Try another "
                     "OLLAMA_KV_CACHE_TYPE or quantisation, OLLAMA_FLASH_ATTENTION=0, or a newer "
                     "Ollama."},
    {"graph-rebuilds", "Update Ollama, or keep the batches alike."},
    {"slow-sampler", "Set the option top_k to 40 or so, so that no other sampler sees the whole "
                     "vocabulary. A `format` costs time here too."},
    {"slow-build", "Install a build of Ollama that has a library for this CPU in lib/ollama."},
    {0},
};

static const struct hint pytorch_hints[] = {
    {"oversubscribed", "Stop the other work, or lower torch.set_num_threads() or OMP_NUM_THREADS "
                       "to the number of physical cores. Each process has threads of its own."},
    {"paging", "The weights are read from their file as they are first used. If they do not fit in "
               "memory, load them in a smaller type."},
    {"slow-sampler",
     "transformers works on the whole vocabulary for each row, even with top_k. Drop "
     "the logits processors that you do not need, or use do_sample=False."},
    {0},
};

bool is_ollama(struct text runtime)
{
    return text_equal(runtime, text_of("Ollama"));
}

bool is_vllm(struct text runtime)
{
    return text_equal(runtime, text_of("vLLM"));
}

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

const char *ollama_remedy(enum remedy remedy, uint64_t number)
{
    return with_number(in_ollama[remedy] ?: remedies[remedy].other, number);
}

const char *runtime_hint(struct text runtime, const char *code, const char *usual)
{
    const struct hint *own = is_ollama(runtime)         ? ollama_hints
                             : is_vllm(runtime)         ? vllm_hints
                             : is_onnx_runtime(runtime) ? onnx_hints
                             : is_pytorch(runtime)      ? pytorch_hints
                                                        : NULL;
    for (; own && own->code; own++) {
        if (strcmp(own->code, code) == 0)
            return own->hint;
    }
    return usual;
}

const char *remedy_for(struct text runtime, enum remedy remedy, uint64_t number)
{
    if (is_ollama(runtime))
        return ollama_remedy(remedy, number);
    if (is_vllm(runtime) && in_vllm[remedy])
        return with_number(in_vllm[remedy], number);
    return with_number(is_llama_cpp(runtime) ? remedies[remedy].llama_cpp : remedies[remedy].other,
                       number);
}
