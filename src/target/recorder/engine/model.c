/* Models. */
#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "core/hash.h"
#include "target/recorder/engine/engine.h"
#include "target/recorder/sized.h"

/* Equal descriptions are one model, which would then have the metadata of both. */
static uint32_t hash_of(const char *const *entries)
{
    uint32_t hash = 0;
    for (; entries && *entries; entries++)
        hash = hash * 31 + (uint32_t)hash_bytes(*entries, strlen(*entries));
    return hash;
}

/* In the dictionary, where a recording that begins later finds it too. */
static uint32_t describe(const sonde_model_info *info, step_set left_out)
{
    struct model_event event = {
        .name = text_of(info->name),
        .runtime = text_of(info->runtime),
        .path = text_of(info->path),
        .architecture = text_of(info->architecture),
        .quantization = text_of(info->quantization),
        .layers = count_of(info->layers),
        .hidden = count_of(info->hidden),
        .heads = count_of(info->heads),
        .vocabulary = count_of(info->vocabulary),
        .parameters = count_of(info->parameters),
        .bytes = count_of(info->bytes),
        .steps_left_out = left_out,
        .host_time = (info->flags & SONDE_MODEL_HOST_TIME) != 0,
        .role = info->role,
        .metadata_hash = hash_of(info->metadata),
    };
    return recorder_define(EVENT_MODEL, &event);
}

static void describe_metadata(const char *const *entries, uint32_t model)
{
    for (; entries && *entries; entries++) {
        size_t size = strcspn(*entries, "=");
        const char *value = *entries + size + ((*entries)[size] == '=');
        recorder_define(EVENT_SETTING,
                        &(struct setting_event){true, {*entries, size}, text_of(value), model});
    }
}

sonde_model *sonde_model_new(const sonde_model_info *given)
{
    static atomic_uint last_number;
    if (given && given->size == 0) {
        recorder_complain("sonde: error in the model's info: set .size to its sizeof\n");
        errno = EINVAL;
        return NULL;
    }
    sonde_model_info info;
    if (!TAKE_SIZED(sonde_model_info, &info, given)) {
        errno = EINVAL;
        return NULL;
    }

    step_set left_out = 0;
    char problem[STEPS_PROBLEM_SIZE];
    if (!steps_parse(info.steps, &left_out, problem)) {
        recorder_complain("sonde: error in the model's steps: %s\n", problem);
        errno = EINVAL;
        return NULL;
    }
    /* A slip in the environment must not cost the recording its model. */
    const char *chosen = getenv(STEPS_VARIABLE);
    if (chosen && chosen[0] && !steps_parse(chosen, &left_out, problem))
        recorder_complain("sonde: error in %s, which is ignored: %s\n", STEPS_VARIABLE, problem);

    sonde_model *model = malloc(sizeof *model);
    if (!model)
        return NULL;
    *model = (sonde_model){info, ++last_number, left_out, PTHREAD_MUTEX_INITIALIZER};
    model->id = describe(&info, left_out);
    describe_metadata(info.metadata, model->id);
    model->to_follow =
        followed_model_of(text_of(info.name), text_of(info.quantization), text_of(info.path));
    if (recorder_session()->verify && info.path) {
        OWN_WORK();
        model->file = realpath(info.path, NULL);
        model->loaded_unix_ns = clock_ns(CLOCK_REALTIME);
    }
    rank_from_environment();
    return model;
}

void sonde_model_free(sonde_model *model)
{
    while (model && model->spare) {
        sonde_request *request = model->spare;
        model->spare = request->next_spare;
        free(request);
    }
    if (model)
        free(model->file);
    free(model);
}

uint32_t recorder_model_id(const sonde_model *model)
{
    return model ? model->id : 0;
}

void recorder_describe_context(const sonde_model *model, struct context_event limits)
{
    if (!model)
        return;
    limits.context = model->number;
    limits.model = model->id;
    recorder_define(EVENT_CONTEXT, &limits);
}

void recorder_describe_limits(const sonde_model *model, int64_t size, int64_t slot_size,
                              int64_t batch_size, int64_t slots)
{
    recorder_describe_context(model, (struct context_event){.size = size,
                                                            .slot_size = slot_size,
                                                            .batch_size = batch_size,
                                                            .slots = slots,
                                                            .window = UNKNOWN});
}

void sonde_load_begin(const char *name)
{
    if (SONDE_RECORDING())
        recorder_begin_stage(STAGE_LOAD, recorder_name(name));
}
