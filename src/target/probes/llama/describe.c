/* Asks llama.cpp about a model. */
#include "target/probes/llama/describe.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "target/probes/llama/phase.h"
#include "target/probes/ollama/names.h"
#include "target/recorder/recorder.h"

/* Vocabularies that have an unknown token put it among their first. */
enum {
    UNKNOWN_SOUGHT = 256
};

static const char *metadata(const struct llama_model *model, const char *key, char *out,
                            size_t capacity)
{
    return llama.model_meta_val_str(model, key, out, capacity) >= 0 ? out : "";
}

/* The description is "ARCHITECTURE SIZE TYPE", and the type may have spaces: "Q4_K - Medium". */
static const char *quantization_in(const char *description)
{
    static const char *const starts[] = {" all F32", " F16", " F8_",  " BF16", " Q",
                                         " IQ",      " TQ",  " MXFP", " NVFP"};
    for (const char *at = description; (at = strchr(at, ' ')); at++) {
        for (size_t i = 0; i < COUNT_OF(starts); i++) {
            if (starts_with(at, starts[i]))
                return at + (starts_with(at, " all ") ? strlen(" all ") : 1);
        }
    }
    return "";
}

static void describe_tokens(const struct llama_vocabulary *vocabulary, sonde_model_info *info)
{
    if (llama.vocab_type(vocabulary) == LLAMA_NO_VOCABULARY || program_is_llama_bench())
        return; /* that makes its tokens up */
    info->bos_token = llama.vocab_bos(vocabulary);
    if (info->bos_token != LLAMA_NO_TOKEN && llama.vocab_get_add_bos(vocabulary))
        info->flags |= SONDE_MODEL_ADDS_BOS;
    for (int32_t token = 0; llama.vocab_get_attr && token < MIN(info->vocabulary, UNKNOWN_SOUGHT);
         token++) {
        if (llama.vocab_get_attr(vocabulary, token) & LLAMA_ATTRIBUTE_UNKNOWN &&
            token != info->bos_token && token != llama.vocab_eos(vocabulary)) {
            info->flags |= SONDE_MODEL_HAS_UNKNOWN;
            info->unknown_token = token;
            return;
        }
    }
}

/* llama.cpp's count of layers is the encoder's, where a model has both. */
static int32_t layers_of(const struct llama_model *model, const char *architecture, uint64_t role)
{
    char key[96];
    char value[16];
    snprintf(key, sizeof key, "%s.decoder_block_count", architecture);
    bool has_own = role != SONDE_ROLE_ENCODER && metadata(model, key, value, sizeof value)[0];
    return has_own ? (int32_t)strtol(value, NULL, 10) : llama.model_n_layer(model);
}

sonde_model *describe_model(const struct llama_model *model, const char *path, uint64_t role)
{
    char name[OLLAMA_NAME_SIZE];
    char architecture[64];
    char description[256] = "";
    llama.model_desc(model, description, sizeof description);
    int32_t layers = llama.model_n_layer(model);
    sonde_model_info info = {
        .size = sizeof info,
        .name = metadata(model, "general.name", name, sizeof name),
        .hidden = llama.model_n_embd(model),
        .vocabulary = llama.vocab_n_tokens(llama.model_get_vocab(model)),
        /* llama.cpp aborts when asked for the heads of a model loaded for its vocabulary alone. */
        .heads = layers > 0 && llama.model_n_head ? llama.model_n_head(model) : 0,
        .quantization = quantization_in(description),
        .architecture = metadata(model, "general.architecture", architecture, sizeof architecture),
        .runtime = "llama.cpp",
        .path = path,
        .role = role,
        .parameters = (int64_t)llama.model_n_params(model),
        .bytes = (int64_t)llama.model_size(model),
    };
    describe_tokens(llama.model_get_vocab(model), &info);
    int saved_errno = errno;
    if (ollama_is_parent() && ollama_name_model(path, name, sizeof name)) {
        info.name = name;
        info.runtime = OLLAMA_RUNTIME;
    }
    char encoder_name[sizeof name + 8];
    snprintf(encoder_name, sizeof encoder_name, "%s text", info.name[0] ? info.name : "prompt");
    info.name = role == SONDE_ROLE_ENCODER ? encoder_name : info.name;
    info.layers = layers_of(model, info.architecture, role);
    sonde_model *described = sonde_model_new(&info);
    errno = saved_errno;
    return described;
}

static int64_t limit(uint32_t (*get)(const struct llama_context *),
                     const struct llama_context *context)
{
    return get ? (int64_t)get(context) : UNKNOWN;
}

static struct context_event limits_of(const struct llama_context *context)
{
    const struct llama_model *model = llama.get_model(context);
    struct context_event limits = {
        .size = limit(llama.n_ctx, context),
        .slot_size = limit(llama.n_ctx_seq, context),
        .batch_size = limit(llama.n_batch, context),
        .slots = limit(llama.n_seq_max, context),
        .window = llama.model_n_swa ? llama.model_n_swa(model) : UNKNOWN,
        .is_recurrent = (llama.model_is_recurrent && llama.model_is_recurrent(model)) ||
                        (llama.model_is_hybrid && llama.model_is_hybrid(model)),
    };
    /* llama-server gives a slot no more than the model was trained for. */
    if (strcmp(program_invocation_short_name, "llama-server") == 0 && llama.model_n_ctx_train &&
        llama.model_n_ctx_train(model) > 0)
        limits.slot_size = MIN(limits.slot_size, llama.model_n_ctx_train(model));
    return limits;
}

void describe_context(const struct llama_context *context, const sonde_model *model)
{
    struct context_event limits = limits_of(context);
    recorder_describe_context(model, limits);
    const struct {
        const char *name;
        int64_t value;
    } settings[] = {
        {"context size", limits.size},
        {"batch size", limits.batch_size},
        {"micro-batch size", limit(llama.n_ubatch, context)},
        {"threads", limit(llama.n_threads, context)},
        {"attention.sliding_window", limits.window},
    };
    for (size_t i = 0; recorder_session()->tensors && i < COUNT_OF(settings); i++) {
        char value[24];
        if (settings[i].value >= 0 &&
            snprintf(value, sizeof value, "%" PRId64, settings[i].value) > 0)
            recorder_define(EVENT_SETTING,
                            &(struct setting_event){false, text_of(settings[i].name),
                                                    text_of(value), recorder_model_id(model)});
    }
}
