/* Hooks the loading of whisper.cpp's models. */
#include "target/probes/ggml/whisper_model.h"

#include <errno.h>
#include <stdio.h>

#include "target/probes/interpose/hook.h"
#include "target/probes/interpose/library.h"
#include "target/recorder/recorder.h"

typedef int size_getter(const void *context);

/* Named as in whisper.cpp, less the prefix. */
static struct {
    size_getter *model_n_vocab;
    size_getter *model_n_audio_state;
    size_getter *model_n_audio_head;
    size_getter *model_n_audio_layer;
    size_getter *model_n_text_ctx;
    size_getter *model_n_text_state;
    size_getter *model_n_text_head;
    size_getter *model_n_text_layer;
    size_getter *model_ftype;
    const char *(*token_to_str)(const void *context, int32_t token);
} whisper;

/* clang-format off */
#define IMPORT(name) {"whisper_" #name, &whisper.name, false}
static const struct import imports[] = {
    IMPORT(model_n_vocab), IMPORT(model_n_audio_state), IMPORT(model_n_audio_head),
    IMPORT(model_n_audio_layer), IMPORT(model_n_text_ctx), IMPORT(model_n_text_state),
    IMPORT(model_n_text_head), IMPORT(model_n_text_layer), IMPORT(model_ftype),
    IMPORT(token_to_str), {0},
};

/* By ggml_ftype. */
static const char *const file_types[] = {
    "F32", "F16", "Q4_0", "Q4_1", [7] = "Q8_0", "Q5_0", "Q5_1", "Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K",
};
/* clang-format on */

static struct library whisper_library = {"whisper.cpp", imports};
static struct registry models;
static THREAD_LOCAL const char *loading; /* the path */

static void describe(struct whisper_model *model, const void *context)
{
    int saved_errno = errno;
    size_t type = (size_t)whisper.model_ftype(context);
    model->text_layers = whisper.model_n_text_layer(context);
    model->audio_layers = whisper.model_n_audio_layer(context);
    model->vocabulary = whisper.model_n_vocab(context);
    model->most_tokens = whisper.model_n_text_ctx(context) / 2 - 4;
    sonde_model_info info = {
        .size = sizeof info,
        .name = loading ? basename(loading) : "whisper",
        .layers = model->text_layers,
        .hidden = whisper.model_n_text_state(context),
        .vocabulary = model->vocabulary,
        .heads = whisper.model_n_text_head(context),
        .quantization = type < COUNT_OF(file_types) ? file_types[type] : NULL,
        .architecture = "whisper",
        .runtime = "whisper.cpp",
        .path = loading,
    };
    model->decoder = sonde_model_new(&info);

    char name[128];
    snprintf(name, sizeof name, "%.100s audio", info.name);
    info.name = name;
    info.role = SONDE_ROLE_ENCODER;
    info.layers = model->audio_layers;
    info.hidden = whisper.model_n_audio_state(context);
    info.heads = whisper.model_n_audio_head(context);
    info.vocabulary = 0;
    model->encoder = sonde_model_new(&info);
    errno = saved_errno;
}

const struct whisper_model *whisper_model_of(const void *context)
{
    const struct whisper_model *model = registry_find(&models, context);
    return model && model->decoder && model->encoder ? model : NULL;
}

const char *whisper_text_of(const struct whisper_model *model, int32_t token)
{
    return token >= 0 && token < model->vocabulary ? whisper.token_to_str(model->head.object, token)
                                                   : NULL;
}

/* It also makes the state that a transcription needs. */
HOOK(whisper_init_from_file_with_params)
{
    STAGE_SCOPE(SONDE_RECORDING(), STAGE_LOAD, "load model");
    forward_call(call);
}

static void forget_path(const bool *unused)
{
    loading = NULL;
}

HOOK(whisper_init_from_file_with_params_no_state, const char *path)
{
    __attribute__((cleanup(forget_path), unused)) const bool scope = true;
    loading = path;
    forward_call(call);
}

/* Every way of loading ends here. */
HOOK(whisper_init_with_params_no_state)
{
    if (!library_observes(&whisper_library, call->real))
        return;
    STAGE_SCOPE(true, STAGE_LOAD, "read weights");
    const void *context = forward_call(call).pointer;
    struct whisper_model *model = registry_get(&models, context, sizeof *model);
    if (model)
        describe(model, context);
}

HOOK(whisper_free, const void *context)
{
    struct whisper_model *model = registry_find(&models, context);
    if (model) {
        sonde_model_free(model->encoder);
        sonde_model_free(model->decoder);
        registry_remove(model, sizeof *model);
    }
}
