/* JSON Lines: one object for each event, with the fields that the schema gives it. */
#include <inttypes.h>

#include "tool/base/json.h"
#include "tool/export/events.h"
#include "tool/export/export.h"

struct jsonl {
    FILE *out;
    uint64_t lines;
};

static void write_event(const sonde_event *event, void *context)
{
    struct jsonl *jsonl = context;
    FILE *out = jsonl->out;
    fprintf(out, "{\"seq\":%" PRIu64 ",\"type\":\"%s\",\"time_ns\":%" PRIu64, jsonl->lines++,
            event->type, event->time_ns);
    if (event->pid && strcmp(event->type, "process") != 0)
        fprintf(out, ",\"pid\":%" PRIu32, event->pid);
    if (event->tid)
        fprintf(out, ",\"tid\":%" PRIu32, event->tid);
    if (event->name[0]) {
        fputs(",\"name\":", out);
        json_write_text(out, text_of(event->name));
    }

    /* The program's own arguments come last. */
    bool in_arguments = false;
    for (const sonde_field *field = event->fields; field < event->fields + event->field_count;
         field++) {
        fputs(field->is_argument && !in_arguments ? ",\"args\":{" : ",", out);
        in_arguments = field->is_argument;
        json_write_text(out, text_of(field->name));
        putc(':', out);
        json_write_field(out, field);
    }
    fputs(in_arguments ? "}}\n" : "}\n", out);
}

void export_jsonl(const struct export_job *job)
{
    struct jsonl jsonl = {job->output->stream};
    events_observe(job->trace, (struct event_visitor){write_event, &jsonl, job->window});
    trace_read(job->trace);
}
