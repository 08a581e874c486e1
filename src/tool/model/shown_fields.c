/* Says what a process's own numbers stand for in an event's fields. */
#include "tool/model/shown_fields.h"

#include "tool/model/reading.h"

void add_shown_fields(struct public_event *out, const struct trace *trace,
                      const struct track *track, const struct event *event)
{
    size_t first = out->event.field_count;
    public_event_add_fields(out, event->kind, event->fields, event->tick_length);
    uint64_t model_id = 0;
    bool has_model = event->kind == EVENT_BATCH || event->kind == EVENT_REQUEST ||
                     event->kind == EVENT_NODE || event->kind == EVENT_WEIGHT ||
                     event->kind == EVENT_SETTING || event->kind == EVENT_CONTEXT;
    bool has_request = event->request_number >= 0;
    for (size_t i = first; (has_model || has_request) && i < out->event.field_count; i++) {
        sonde_field *field = &out->fields[i];
        if (has_model && strcmp(field->name, "model") == 0)
            model_id = field->value.u;
        if (has_request && field->type != SONDE_FIELD_NULL && strcmp(field->name, "request") == 0)
            field->value.i = event->request_number;
    }
    if (model_id)
        public_event_add_text(out, "model_name",
                              process_model(trace, track->process, model_id)->about.name);
}
