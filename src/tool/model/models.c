/* The models of a trace, and their weights. */
#include <inttypes.h>

#include "tool/model/reading.h"

enum {
    MAX_MODELS = 1 << 10,
    MAX_WEIGHTS = 1 << 18
};

static struct model *add_model(struct trace *trace, struct model_event about, uint32_t file)
{
    struct model *model = NEW(struct model);
    keep_texts(EVENT_MODEL, &about);
    *model = (struct model){(uint16_t)trace->models.count, UNKNOWN, file, about};
    if (model->id > 0)
        model->label = about.name.size   ? about.name.bytes
                       : about.path.size ? basename(about.path.bytes)
                                         : "model";
    model->is_left_out = !selection_holds_model(&trace->selection, model);
    *vector_push(&trace->models) = model;
    return model;
}

void models_begin(struct trace *trace)
{
    struct text none = text_of("");
    add_model(trace,
              (struct model_event){none, none, none, none, none, UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN,
                                   UNKNOWN, UNKNOWN},
              0);
}

void model_define(struct reader *reader, struct process *process, uint32_t id,
                  const struct model_event *event)
{
    struct trace *trace = reader->trace;
    struct model_event weights = *event;
    weights.steps_left_out = weights.host_time = weights.role = 0;
    if (trace->models.count == MAX_MODELS || process->models.count == MAX_MODELS)
        return;
    uint32_t file = map_number_of_event(&reader->model_files, EVENT_MODEL, &weights) + 1;
    size_t at = 1;
    while (at < trace->models.count && (trace->models.items[at]->file != file ||
                                        trace->models.items[at]->about.role != event->role))
        at++;
    if (at == trace->models.count)
        add_model(trace, *event, file);
    *vector_push(&process->models) =
        (struct model_id){id, (uint16_t)at, event->host_time != 0, event->steps_left_out};
}

struct model *process_model(const struct trace *trace, const struct process *process, uint64_t id)
{
    vector_each (known, &process->models) {
        if (known->recorded == id)
            return trace->models.items[known->id];
    }
    return trace->models.items[0];
}

struct model *model_of_pass(const struct trace *trace, const struct process *process, uint64_t id)
{
    struct model *model = process_model(trace, process, id);
    vector_each (known, &process->models) {
        if (known->recorded != id)
            continue;
        model->about.host_time =
            known->host_time || (model->has_warmed_up && model->about.host_time);
        model->about.steps_left_out = known->steps_left_out;
    }
    return model;
}

void model_computes(struct trace *trace, struct model *model, enum phase phase, bool leads)
{
    model->has_warmed_up = true;
    if (phase == PHASE_WARMUP || model->id == 0)
        return;
    enum model_role role = role_of(model);
    model->leads |= leads && (role == MODEL_MAIN || role == MODEL_EMBEDDING);
    if (model->number >= 0)
        return;
    bool has_namesake = false;
    vector_each (other, &trace->models)
        has_namesake |= (*other)->number >= 0 && strcmp((*other)->label, model->label) == 0;
    model->number = trace->models_run++;
    if (has_namesake)
        model->label = format("%s #%" PRId64, model->label, model->number);
    model->is_left_out = !selection_holds_model(&trace->selection, model);
}

static int by_number(const void *a, const void *b)
{
    return ORDER((*(const struct model *const *)a)->number,
                 (*(const struct model *const *)b)->number);
}

models trace_models_used(const struct trace *trace)
{
    models used = {0};
    vector_each (model, &trace->models) {
        if ((*model)->is_used && (*model)->number >= 0)
            *vector_push(&used) = *model;
    }
    vector_sort(&used, by_number);
    return used;
}

size_t trace_leaders(const struct trace *trace)
{
    size_t count = 0;
    vector_each (model, &trace->models)
        count += (*model)->is_used && (*model)->leads;
    return count;
}

/* A process's dictionary also has the models that it freed before the recording began. */
static int importance(const struct model *model)
{
    return model->id == 0 ? 0
                          : 1 + !model->is_left_out + model->has_warmed_up + 2 * model->is_used +
                                2 * (model->is_used && model->leads);
}

const struct model *trace_main_model(const struct trace *trace)
{
    const struct model *best = trace->models.items[0];
    vector_each (model, &trace->models) {
        int order = ORDER(importance(*model), importance(best));
        if (order > 0 || (order == 0 && (uint64_t)(*model)->number < (uint64_t)best->number))
            best = *model;
    }
    return best;
}

static struct text weight_key(uint32_t file, struct text name)
{
    return text_of(format("%" PRIu32 " %.*s", file, (int)name.size, name.bytes));
}

void weight_define(struct reader *reader, const struct process *process, struct weight_event weight)
{
    struct trace *trace = reader->trace;
    const struct model *model = process_model(reader->trace, process, weight.model);
    struct text key = weight_key(model->file, weight.name);
    weight.model = model->id;
    /* A program may make a model again with other weights, and record that one. */
    if (trace->weights.count < MAX_WEIGHTS) {
        keep_texts(EVENT_WEIGHT, &weight);
        struct weight_event *kept =
            vector_at(&trace->weights, map_number(&trace->weight_keys, key));
        release_texts(EVENT_WEIGHT, kept);
        *kept = weight;
    }
    release((void *)key.bytes);
}

/* An old trace does not say whose a weight is. */
const struct weight_event *trace_weight(const struct trace *trace, const struct model *model,
                                        struct text name)
{
    int64_t number = UNKNOWN;
    const uint32_t files[] = {model->file, 0};
    for (size_t i = 0; i < COUNT_OF(files) && number < 0; i++) {
        struct text key = weight_key(files[i], name);
        number = map_find(&trace->weight_keys, key);
        release((void *)key.bytes);
    }
    return number < 0 ? NULL : &trace->weights.items[number];
}

setting_list trace_settings(const struct trace *trace, const struct model *model)
{
    setting_list own = {0};
    vector_each (setting, &trace->settings) {
        if (setting->model == 0 || trace->models.items[setting->model]->file == model->file)
            *vector_push(&own) = *setting;
    }
    return own;
}
