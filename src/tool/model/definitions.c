/* What a trace says once: names, nodes, models, and how it was recorded. */
#include <ctype.h>

#include "tool/dialect/op_parameters.h"
#include "tool/model/reader.h"

/* About what the reader holds for a name, beside its bytes. */
enum {
    DEFINITION_OVERHEAD = 64
};

void keep_texts(enum event_kind kind, void *fields)
{
    char *value = fields;
    for (const struct field_schema *field = event_schemas[kind].fields; field->name; field++) {
        if (field->type == FIELD_TEXT)
            *(struct text *)value = text_copy(*(struct text *)value);
        value += field_size(field->type);
    }
}

static struct text role_of(struct text weight)
{
    if (ends_with(weight, ".weight"))
        weight.size -= strlen(".weight");
    if (starts_with(weight.bytes, "blk.")) {
        size_t end = strlen("blk.");
        while (end < weight.size && isdigit((unsigned char)weight.bytes[end]))
            end++;
        if (end + 1 < weight.size && weight.bytes[end] == '.')
            weight = text_after(weight, end + 1);
    }
    /* whisper.cpp leaves its weights unnamed, and ggml then numbers them. */
    return text_copy(starts_with(weight.bytes, "leaf_") ? text_of("") : weight);
}

static uint32_t number_node(struct reader *reader, struct text payload, struct node_event event)
{
    uint32_t number = map_number(&reader->node_keys, payload) + 1;
    if (number == reader->trace->nodes.count) {
        keep_texts(EVENT_NODE, &event);
        struct graph_node node = {
            event.name,        event.op,
            event.weight,      role_of(event.weight),
            event.weight_type, event.backend,
            event.layer,       parameters_in_words(event.op, event.parameters)};
        *vector_push(&reader->trace->nodes) = node;
    }
    return number;
}

static void list_model(struct trace *trace, struct model_event model)
{
    vector_each (known, &trace->models) {
        if (text_equal(known->path, model.path) && text_equal(known->name, model.name))
            return;
    }
    if (trace->models.count < MAX_LISTED)
        *vector_push(&trace->models) = model;
}

static void keep_model(struct trace *trace, struct process *process, uint32_t id,
                       struct model_event model)
{
    if (process->models.count == MAX_MODELS)
        return;
    keep_texts(EVENT_MODEL, &model);
    *vector_push(&process->models) = (struct known_model){id, false, model};
    if (!trace->has_run_model)
        list_model(trace, model);
}

/* A process's dictionary also has the models that it freed before the recording began. */
void model_runs(struct trace *trace, struct process *process, uint64_t id)
{
    vector_each (known, &process->models) {
        if (known->id != id || known->has_run)
            continue;
        trace->models.count = trace->has_run_model ? trace->models.count : 0;
        trace->has_run_model = known->has_run = true;
        list_model(trace, known->model);
    }
}

static void keep_library(struct trace *trace, struct library_event library)
{
    if (trace->libraries.count < MAX_LISTED) {
        keep_texts(EVENT_LIBRARY, &library);
        *vector_push(&trace->libraries) = library;
    }
}

static void keep_setting(struct trace *trace, struct setting_event setting)
{
    if (trace->settings.count < MAX_SETTINGS) {
        keep_texts(EVENT_SETTING, &setting);
        *vector_push(&trace->settings) = setting;
    }
}

static void keep_weight(struct trace *trace, struct weight_event weight)
{
    if (trace->weights.count < MAX_WEIGHTS &&
        map_number(&trace->weight_names, weight.name) == trace->weights.count) {
        keep_texts(EVENT_WEIGHT, &weight);
        *vector_push(&trace->weights) = weight;
    }
}

const struct weight_event *trace_weight(const struct trace *trace, struct text name)
{
    int64_t number = map_find(&trace->weight_names, name);
    return number < 0 ? NULL : &trace->weights.items[number];
}

void define(struct reader *reader, struct process *process, uint32_t tag, struct text payload,
            const union event_fields *fields)
{
    uint32_t id = tag_id(tag);
    if (id >= MAX_DEFINITION_ID)
        return;
    size_t known = reader->trace->names.keys.count + reader->trace->nodes.count;
    if (tag_kind(tag) == EVENT_NAME)
        *vector_at(&process->names, id) = map_number(&reader->trace->names, fields->name.text);
    else if (tag_kind(tag) == EVENT_NODE)
        *vector_at(&process->nodes, id) = number_node(reader, payload, fields->node);
    else if (tag_kind(tag) == EVENT_MODEL)
        keep_model(reader->trace, process, id, fields->model);
    else if (tag_kind(tag) == EVENT_LIBRARY)
        keep_library(reader->trace, fields->library);
    else if (tag_kind(tag) == EVENT_SETTING)
        keep_setting(reader->trace, fields->setting);
    else if (tag_kind(tag) == EVENT_WEIGHT)
        keep_weight(reader->trace, fields->weight);
    if (reader->trace->names.keys.count + reader->trace->nodes.count > known)
        reader->defined_bytes += payload.size + DEFINITION_OVERHEAD;
    if (reader->defined_bytes > MAX_DEFINED_BYTES)
        fail("%s has more than %d MiB of names, which is Sonde's limit", reader->trace->path,
             MAX_DEFINED_BYTES >> 20);
}

void keep_recording(struct trace *trace, const struct recording_event *recording)
{
    if (trace->recording.version.size > 0)
        return;
    trace->recording = *recording;
    keep_texts(EVENT_RECORDING, &trace->recording);
}

void keep_notice(struct trace *trace, const struct notice_event *notice)
{
    static const char *const loose[] = {"still-running", "unrecorded-processes", "never-resumed",
                                        "snapshot"};
    for (size_t i = 0; i < COUNT_OF(loose); i++)
        trace->loose_ends += text_equal(notice->code, text_of(loose[i]));
    vector_each (known, &trace->notices) {
        if (text_equal(known->message, notice->message))
            return;
    }
    if (trace->notices.count < MAX_LISTED) {
        struct notice_event *kept = vector_push(&trace->notices);
        *kept = *notice;
        keep_texts(EVENT_NOTICE, kept);
    }
}

uint32_t node_of_step(struct reader *reader, enum step step, int64_t layer)
{
    int64_t key[] = {-1, step, layer}; /* no payload begins like this */
    uint32_t number = map_number_of(&reader->node_keys, key) + 1;
    struct text name = text_of(step_name(step));
    struct text none = text_of("");
    if (number == reader->trace->nodes.count)
        *vector_push(&reader->trace->nodes) =
            (struct graph_node){name, name, none, none, none, none, layer, none};
    return number;
}

/* Threads come in turns, so a later one may bring an earlier fault. */
void keep_fault(struct trace *trace, const struct track *track, const struct fault_event *fault)
{
    struct fault_total *total = NULL;
    vector_each (known, &trace->faults) {
        if (text_equal(known->first.code, fault->code))
            total = known;
    }
    if (!total && trace->faults.count == MAX_LISTED)
        return;
    if (!total)
        total = vector_push(&trace->faults);
    if (total->count++ > 0 && total->time <= track->now)
        return;
    struct place place = track_place(track);
    total->first = *fault;
    total->place = place.context ? place : track->last_batch;
    total->time = track->now;
    keep_texts(EVENT_FAULT, &total->first);
}
