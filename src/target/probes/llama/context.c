/* Hooks the making and freeing of models and contexts. */
#include "target/probes/llama/context.h"

#include <stdlib.h>

#include "core/model_parts.h"
#include "target/probes/ggml/model_file.h"
#include "target/probes/interpose/hook.h"
#include "target/probes/llama/describe.h"
#include "target/probes/llama/positions.h"
#include "target/probes/llama/sampling.h"
#include "target/recorder/recorder.h"

struct model {
    struct registered head;
    uint64_t load_ticks;
    atomic_bool has_computed;
    atomic_int contexts;
    char *path;
};

struct memory {
    struct registered head;
    struct context *context;
};

static struct registry models;
static struct registry memories;
static struct registry contexts;

uint64_t model_begin_load(const char *path)
{
    OWN_WORK();
    uint64_t started = recorder_now();
    char part[PATH_MAX];
    for (int number = 1; path && model_file_part(path, number, part); number++)
        sonde_load_file(part);
    recorder_usage_begin();
    return started;
}

static void adopt_model(struct llama_model *model, const char *path, uint64_t started)
{
    OWN_WORK();
    recorder_usage_end();
    if (!model)
        recorder_notice("load-failed", true, "llama.cpp could not load a model.",
                        "The program's own log names the file and says why.");
    struct model *state = registry_get(&models, model, sizeof *state);
    if (state) {
        state->path = path ? strdup(path) : NULL;
        sonde_model_free(describe_model(model, state->path, SONDE_ROLE_MAIN));
        state->load_ticks = recorder_now() - started;
    }
}

static void load_model(struct hooked_call *call, const char *path)
{
    STAGE_SCOPE(true, STAGE_LOAD, "load model");
    uint64_t started = model_begin_load(path);
    adopt_model(forward_call(call).pointer, path, started);
}

HOOK(llama_model_load_from_file, const char *path)
{
    if (library_observes(&llama_library, call->real))
        load_model(call, path);
}

HOOK(llama_model_load_from_splits, const char **paths, size_t count)
{
    if (library_observes(&llama_library, call->real))
        load_model(call, count > 0 ? paths[0] : NULL);
}

HOOK(llama_model_load_from_file_ptr)
{
    if (library_observes(&llama_library, call->real))
        load_model(call, NULL);
}

HOOK(llama_model_init_from_user)
{
    if (library_observes(&llama_library, call->real))
        load_model(call, NULL);
}

bool model_is_known(const struct llama_model *model)
{
    return registry_find(&models, model) != NULL;
}

static void forget_model(const struct llama_model *model)
{
    struct model *state = registry_find(&models, model);
    if (state && !state->has_computed)
        EMIT(DRY_RUN, dry_run, 0, state->load_ticks);
    if (state) {
        free(state->path);
        registry_remove(state, sizeof *state);
    }
}

HOOK(llama_model_free, struct llama_model *model)
{
    forget_model(model);
}

/* ik_llama.cpp has only this name. */
HOOK(llama_free_model, struct llama_model *model)
{
    forget_model(model);
}

struct context *context_find(const struct llama_context *context)
{
    return registry_find(&contexts, context);
}

static sonde_model *describe_as(const struct context *context, uint64_t role)
{
    const struct model *model = registry_find(&models, context->model);
    return describe_model(context->model, model ? model->path : NULL, role);
}

struct context *context_of(const void *real, const struct llama_context *context)
{
    if (!library_observes(&llama_library, real))
        return NULL;
    struct context *state = registry_get(&contexts, context, sizeof *state);
    if (state && !state->model) {
        state->model = llama.get_model(context);
        struct model *model = registry_find(&models, state->model);
        state->ordinal = model ? model->contexts++ : 0;
        bool pools = llama.pooling_type && llama.pooling_type(context) > LLAMA_NO_POOLING;
        state->described = describe_as(state, pools ? SONDE_ROLE_EMBEDDING : SONDE_ROLE_MAIN);
        state->memory = llama.get_memory ? llama.get_memory(context) : NULL;
        state->answers_at_once = pools || (llama.get_memory && !state->memory);
        struct memory *memory =
            state->memory ? registry_get(&memories, state->memory, sizeof *memory) : NULL;
        if (memory)
            memory->context = state;
    }
    return state;
}

struct context *context_of_memory(const void *memory)
{
    const struct memory *known = registry_find(&memories, memory);
    return known ? known->context : NULL;
}

struct context *context_of_model(const struct llama_model *model)
{
    struct context *found = NULL;
    size_t count = 0;
    for (struct registered *each = contexts.first; each; each = each->next) {
        struct context *context = (struct context *)each;
        if (!each->object || context->model != model || context->as_draft)
            continue;
        if (context_history(context, 0)->is_marked)
            return context;
        found = context;
        count++;
    }
    return count == 1 ? found : NULL;
}

sonde_model *context_encoder(struct context *context)
{
    if (context->as_encoder || !llama.model_has_encoder || !llama.model_has_decoder ||
        !llama.model_has_encoder(context->model) || !llama.model_has_decoder(context->model))
        return context->as_encoder;
    const struct model *model = registry_find(&models, context->model);
    context->as_encoder = describe_as(context, SONDE_ROLE_ENCODER);
    if (model && model->path)
        model_file_describe((const void *)llama.get_model, model->path,
                            recorder_model_id(context->as_encoder));
    return context->as_encoder;
}

void context_drafts(struct context *context)
{
    if (!context->as_draft)
        context->as_draft = describe_as(context, SONDE_ROLE_DRAFT);
}

sonde_request *context_request(struct context *context, int32_t sequence)
{
    if (context->as_draft)
        return NULL;
    sonde_request **request = &context->requests[(uint32_t)sequence % SEQUENCE_SLOTS];
    if (!*request)
        *request = recorder_request_numbered(context->described, sequence);
    return *request;
}

void context_computes(struct context *context)
{
    struct model *model = context->has_computed ? NULL : registry_find(&models, context->model);
    if (model && !atomic_exchange(&model->has_computed, true) && model->path)
        model_file_describe((const void *)llama.get_model, model->path,
                            recorder_model_id(context->described));
    context->has_computed = true;
}

HOOK(llama_init_from_model)
{
    if (!library_observes(&llama_library, call->real))
        return;
    STAGE_SCOPE(true, STAGE_LOAD, "create context");
    uint64_t started = model_begin_load(NULL);
    struct context *state = context_of(call->real, forward_call(call).pointer);
    if (state) {
        recorder_usage_end();
        state->load_ticks = recorder_now() - started;
    }
}

HOOK(llama_free, struct llama_context *context)
{
    struct context *state = context_find(context);
    if (state) {
        sampling_settle();
        if (!state->has_computed)
            EMIT(DRY_RUN, dry_run, 0, state->load_ticks);
        for (int i = 0; i < SEQUENCE_SLOTS; i++) {
            /* A prompt that others were to share wants no answer. */
            sonde_request_end(state->requests[i], 0);
            sonde_request_free(state->requests[i]);
        }
        struct memory *memory = registry_find(&memories, state->memory);
        if (memory && memory->context == state)
            registry_remove(memory, sizeof *memory);
        struct model *model = registry_find(&models, state->model);
        if (model)
            model->contexts--;
        positions_free(state);
        sonde_model_free(state->as_encoder);
        sonde_model_free(state->as_draft);
        sonde_model_free(state->described);
        free(state->batch.items);
        free(state->parts);
        free(state->tokens);
        registry_remove(state, sizeof *state);
    }
}
