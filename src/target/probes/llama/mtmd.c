/* Hooks the loading and the passes of mtmd's encoders. */
#include "target/probes/llama/mtmd.h"

#include <stdio.h>
#include <stdlib.h>

#include "target/probes/ggml/model_file.h"
#include "target/probes/interpose/hook.h"
#include "target/probes/llama/context.h"
#include "target/probes/llama/sampling.h"
#include "target/recorder/recorder.h"

struct mtmd_functions mtmd;

/* clang-format off */
#define IMPORT(name) {"mtmd_" #name, &mtmd.name, false}
static const struct import imports[] = {
    IMPORT(input_chunks_size), IMPORT(input_chunks_get), IMPORT(input_chunk_get_type),
    IMPORT(input_chunk_get_tokens_text), IMPORT(input_chunk_get_n_tokens),
    IMPORT(input_chunk_get_n_pos), IMPORT(input_chunk_get_id),
    IMPORT(support_vision), IMPORT(support_audio), {0},
};
/* clang-format on */

struct library mtmd_library = {"llama.cpp's mtmd", imports};

/* One file may hold an encoder for images and one for sound. Both arrays are by `is_audio`. */
struct encoders {
    struct registered head;
    const struct llama_model *text_model;
    char *path;
    sonde_model *described[2];
    bool has_computed[2];
};

/* What is encoded in one pass. */
struct load {
    struct registered head;
    const struct mtmd_context *context;
    size_t tokens;
    bool is_audio;
};

/* The sequence that a helper of mtmd's was told to fill. */
struct addressee {
    struct context *context;
    int32_t sequence;
};

static struct registry loaded;
static struct registry loads;

static THREAD_LOCAL struct addressee told;
static THREAD_LOCAL int32_t turned_to;

static sonde_model *describe(const struct encoders *encoders, const char *kind, bool is_alone)
{
    struct encoder_outline outline =
        model_file_outline((const void *)llama.get_model, encoders->path, kind, is_alone);
    char name[128];
    snprintf(name, sizeof name, "%.100s %s",
             outline.name[0] ? outline.name : basename(encoders->path), kind);
    return sonde_model_new(&(sonde_model_info){
        .size = sizeof(sonde_model_info),
        .name = name,
        .layers = outline.layers,
        .hidden = outline.hidden,
        .heads = outline.heads,
        .quantization = outline.type,
        .architecture = outline.architecture,
        .runtime = "llama.cpp",
        .path = encoders->path,
        .parameters = outline.parameters,
        .bytes = outline.bytes,
        .role = SONDE_ROLE_ENCODER,
    });
}

static void adopt(const struct mtmd_context *context, const char *path,
                  const struct llama_model *model)
{
    OWN_WORK();
    recorder_usage_end();
    struct encoders *encoders = registry_get(&loaded, context, sizeof *encoders);
    if (!encoders)
        return;
    encoders->text_model = model;
    encoders->path = strdup(path);
    bool sees = mtmd.support_vision(context);
    bool hears = mtmd.support_audio(context);
    if (sees && encoders->path)
        encoders->described[false] = describe(encoders, "vision", !hears);
    if (hears && encoders->path)
        encoders->described[true] = describe(encoders, "audio", !sees);
}

HOOK(mtmd_init_from_file, const char *path, const struct llama_model *model)
{
    if (!path || !model_is_known(model) || !library_observes(&mtmd_library, call->real))
        return;
    STAGE_SCOPE(true, STAGE_LOAD, "load encoder");
    model_begin_load(path);
    adopt(forward_call(call).pointer, path, model);
}

HOOK(mtmd_free, const struct mtmd_context *context)
{
    struct encoders *encoders = registry_find(&loaded, context);
    if (encoders) {
        sonde_model_free(encoders->described[false]);
        sonde_model_free(encoders->described[true]);
        free(encoders->path);
        registry_remove(encoders, sizeof *encoders);
    }
}

const struct llama_model *mtmd_model_of(const struct mtmd_context *context)
{
    const struct encoders *encoders = registry_find(&loaded, context);
    return encoders ? encoders->text_model : NULL;
}

void mtmd_turn_to(int32_t sequence)
{
    turned_to = sequence;
}

/* An encoder is not told whom it works for. NULL where that would be a guess. */
static sonde_request *request_served(const struct encoders *encoders)
{
    if (told.context)
        return context_request(told.context, told.sequence);
    struct context *context = context_of_model(encoders->text_model);
    if (context && context_history(context, turned_to)->is_marked)
        return context_request(context, turned_to);
    bool has_one = context && llama.n_seq_max && llama.n_seq_max(context->head.object) == 1;
    return has_one ? context_request(context, 0) : NULL;
}

struct open_pass {
    int32_t status;
};

static void end_pass(const struct open_pass *pass)
{
    if (pass->status != 0)
        sonde_execution_failed(NULL, "llama.cpp could not encode an image or a sound", NULL);
    sonde_batch_end(pass->status);
}

static void encode(struct hooked_call *call, const struct load *load)
{
    struct encoders *encoders = registry_find(&loaded, load->context);
    sonde_model *model = encoders ? encoders->described[load->is_audio] : NULL;
    if (!model || load->tokens == 0)
        return;
    sampling_settle();
    if (!encoders->has_computed[load->is_audio])
        model_file_describe((const void *)llama.get_model, encoders->path,
                            recorder_model_id(model));
    encoders->has_computed[load->is_audio] = true;
    sonde_batch_part part = {request_served(encoders), NULL, load->tokens, UNKNOWN,
                             SONDE_PASS_PREFILL};
    sonde_batch_begin_on(model, &part, 1);
    __attribute__((cleanup(end_pass))) struct open_pass pass = {UNKNOWN};
    pass.status = forward_call(call).integer;
}

static void add_chunk(struct load *load, const struct mtmd_chunk *chunk)
{
    int type = mtmd.input_chunk_get_type(chunk);
    load->tokens += type == MTMD_TEXT ? 0 : mtmd.input_chunk_get_n_tokens(chunk);
    load->is_audio = type == MTMD_AUDIO;
}

HOOK(mtmd_encode_chunk, const struct mtmd_context *context, const struct mtmd_chunk *chunk)
{
    struct load load = {.context = context};
    if (!chunk || !mtmd_model_of(context))
        return;
    add_chunk(&load, chunk);
    encode(call, &load);
}

static void restore(const struct addressee *outer)
{
    told = *outer;
}

HOOK(mtmd_helper_eval_chunk_single, const struct mtmd_context *context,
     const struct llama_context *target, const struct mtmd_chunk *chunk, int32_t position,
     int32_t sequence)
{
    if (!mtmd_model_of(context))
        return;
    __attribute__((cleanup(restore), unused)) const struct addressee outer = told;
    told = (struct addressee){context_find(target), sequence};
    forward_call(call);
}

/* Newer builds encode several chunks at once. */
HOOK(mtmd_batch_init, const struct mtmd_context *context)
{
    struct load *load = mtmd_model_of(context)
                            ? registry_get(&loads, forward_call(call).pointer, sizeof *load)
                            : NULL;
    if (load)
        load->context = context;
}

HOOK(mtmd_batch_add_chunk, const void *batch, const struct mtmd_chunk *chunk)
{
    struct load *load = registry_find(&loads, batch);
    if (load && forward_call(call).integer == 0)
        add_chunk(load, chunk);
}

HOOK(mtmd_batch_encode, const void *batch)
{
    const struct load *load = registry_find(&loads, batch);
    if (load)
        encode(call, load);
}

HOOK(mtmd_batch_free, const void *batch)
{
    struct load *load = registry_find(&loads, batch);
    if (load)
        registry_remove(load, sizeof *load);
}
