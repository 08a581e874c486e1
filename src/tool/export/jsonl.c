/* JSON Lines: one object for each event, with the fields that the schema gives it. */
#include <inttypes.h>

#include "tool/base/json.h"
#include "tool/export/events.h"
#include "tool/export/export.h"

struct jsonl {
    FILE *out;
    uint64_t lines;
};

static void write_value(FILE *out, const sonde_field *field)
{
    switch (field->type) {
    case SONDE_FIELD_INT:
        fprintf(out, "%" PRId64, field->value.i);
        break;
    case SONDE_FIELD_UINT:
        fprintf(out, "%" PRIu64, field->value.u);
        break;
    case SONDE_FIELD_HANDLE: /* many readers keep only 53 bits of a number */
        fprintf(out, "\"0x%" PRIx64 "\"", field->value.u);
        break;
    case SONDE_FIELD_REAL:
        json_write_real(out, field->value.real);
        break;
    case SONDE_FIELD_TEXT:
        json_write_text(out, (struct text){field->value.text, field->count});
        break;
    case SONDE_FIELD_INTS:
        json_write_ints(out, field->value.ints, field->count);
        break;
    case SONDE_FIELD_FLOATS:
        putc('[', out);
        for (size_t i = 0; i < field->count; i++) {
            fputs(i ? "," : "", out);
            json_write_float(out, field->value.floats[i]);
        }
        putc(']', out);
        break;
    default:
        fputs("null", out);
    }
}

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
        write_value(out, field);
    }
    fputs(in_arguments ? "}}\n" : "}\n", out);
}

void export_jsonl(struct trace *trace, FILE *out)
{
    export_events(trace, write_event, &(struct jsonl){out});
}
