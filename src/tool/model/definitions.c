/* What a trace says once: names, nodes, and how it was recorded. */
#include <signal.h>

#include "tool/dialect/op_parameters.h"
#include "tool/dialect/pytorch.h"
#include "tool/dialect/weights.h"
#include "tool/model/reading.h"

/* About what the reader holds for a name, beside its bytes. */
enum {
    DEFINITION_OVERHEAD = 64
};

void keep_texts(enum event_kind kind, void *fields)
{
    char *value = fields;
    for (const struct field_schema *field = event_schemas[kind].fields; field->name[0]; field++) {
        if (field->type == FIELD_TEXT)
            *(struct text *)value = text_copy(*(struct text *)value);
        value += field_size(field->type);
    }
}

void release_texts(enum event_kind kind, void *fields)
{
    char *value = fields;
    for (const struct field_schema *field = event_schemas[kind].fields; field->name[0]; field++) {
        if (field->type == FIELD_TEXT)
            release((void *)((struct text *)value)->bytes);
        value += field_size(field->type);
    }
}

uint32_t map_number_of_event(struct map *map, enum event_kind kind, const void *fields)
{
    uint8_t bytes[EVENT_MAX_PAYLOAD];
    struct encoder encoder = {.out = bytes, .capacity = sizeof bytes};
    payload_encode(&encoder, kind, fields);
    return map_number(map, (struct text){(const char *)bytes, MIN(encoder.size, sizeof bytes)});
}

static uint32_t number_node(struct reader *reader, const struct process *process,
                            struct node_event event)
{
    event.model = process_model(reader->trace, process, event.model)->id;
    uint32_t number = map_number_of_event(&reader->node_keys, EVENT_NODE, &event) + 1;
    if (number == reader->trace->nodes.count) {
        keep_texts(EVENT_NODE, &event);
        struct graph_node node = {
            event.name,           event.op,
            event.weight,         weight_without_layer(event.weight),
            event.weight_type,    event.backend,
            event.layer,          parameters_in_words(event.op, event.parameters),
            (uint16_t)event.model};
        if (is_torch_op(node.op))
            node.role = torch_name_without_layer(node.weight, node.layer);
        node.label = weight_label(node.op, node.role);
        *vector_push(&reader->trace->nodes) = node;
    }
    return number;
}

static void keep_library(struct trace *trace, struct library_event library)
{
    if (trace->libraries.count < MAX_LISTED) {
        keep_texts(EVENT_LIBRARY, &library);
        *vector_push(&trace->libraries) = library;
    }
}

static void keep_setting(struct trace *trace, const struct process *process,
                         struct setting_event setting)
{
    setting.model = process_model(trace, process, setting.model)->id;
    if (trace->settings.count < MAX_SETTINGS && !process->is_left_out) {
        keep_texts(EVENT_SETTING, &setting);
        *vector_push(&trace->settings) = setting;
    }
}

static void keep_rank(struct reader *reader, struct process *process, struct rank_event rank)
{
    process->rank = rank;
    process_select(reader, process);
}

void define(struct reader *reader, struct process *process, uint32_t tag, struct text payload,
            const union event_fields *fields)
{
    uint32_t id = tag_id(tag);
    if (process->restated > 0) {
        process->restated--;
        return;
    }
    process->definitions++;
    if (id >= MAX_DEFINITION_ID)
        return;
    size_t known = reader->trace->names.keys.count + reader->trace->nodes.count;
    if (tag_kind(tag) == EVENT_NAME)
        *vector_at(&process->names, id) = map_number(&reader->trace->names, fields->name.text);
    else if (tag_kind(tag) == EVENT_NODE)
        *vector_at(&process->nodes, id) = number_node(reader, process, fields->node);
    else if (tag_kind(tag) == EVENT_MODEL)
        model_define(reader, process, id, &fields->model);
    else if (tag_kind(tag) == EVENT_LIBRARY)
        keep_library(reader->trace, fields->library);
    else if (tag_kind(tag) == EVENT_SETTING)
        keep_setting(reader->trace, process, fields->setting);
    else if (tag_kind(tag) == EVENT_WEIGHT)
        weight_define(reader, process, fields->weight);
    else if (tag_kind(tag) == EVENT_CONTEXT)
        context_define(reader, process, &fields->context);
    else if (tag_kind(tag) == EVENT_RANK)
        keep_rank(reader, process, fields->rank);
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

bool is_request_to_stop(int64_t signal)
{
    return signal == SIGINT || signal == SIGTERM || signal == SIGHUP || signal == SIGPIPE;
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

uint32_t node_of_step(struct reader *reader, const struct span *step)
{
    int64_t key[] = {-1, step->step, step->layer,
                     step->place.model}; /* no payload begins like this */
    uint32_t number = map_number_of(&reader->node_keys, key) + 1;
    struct text name = text_of(step_name(step->step));
    struct text none = text_of("");
    if (number == reader->trace->nodes.count)
        *vector_push(&reader->trace->nodes) = (struct graph_node){
            name, name, none, none, none, none, step->layer, none, step->place.model, none};
    return number;
}

/* Threads come in turns, so a later one may bring an earlier fault. */
void keep_fault(struct trace *trace, const struct track *track, const struct event *event)
{
    const struct fault_event *fault = &event->fields->fault;
    if (event->place.is_left_out)
        return;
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
    total->first = *fault;
    total->place = event->place.context ? event->place : track->last_pass;
    total->request = event->request ? (int64_t)event->request->number : UNKNOWN;
    total->process = track->process->id;
    total->time = track->now;
    keep_texts(EVENT_FAULT, &total->first);
}
