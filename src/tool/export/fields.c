/* The fields of events and slices, as the exports write them. */
#include <inttypes.h>

#include "tool/base/json.h"
#include "tool/export/export.h"

static sonde_field text_field(const char *name, struct text text)
{
    return (sonde_field){
        name, text.size ? SONDE_FIELD_TEXT : SONDE_FIELD_NULL, 0, text.size, {.text = text.bytes}};
}

static sonde_field count_field(const char *name, int64_t count)
{
    return (sonde_field){name, count < 0 ? SONDE_FIELD_NULL : SONDE_FIELD_INT, .value.i = count};
}

size_t slice_details(const struct slice *slice, sonde_field details[MOST_DETAILS])
{
    const sonde_field places[] = {count_field("token", slice->place.token),
                                  count_field("layer", slice->layer), text_field("op", slice->op),
                                  text_field("weight", slice->weight)};
    size_t count = 0;
    for (size_t i = 0; i < slice->field_count + COUNT_OF(places) && count < MOST_DETAILS; i++) {
        const sonde_field *field =
            i < slice->field_count ? &slice->fields[i] : &places[i - slice->field_count];
        bool is_new = field->type != SONDE_FIELD_NULL;
        for (size_t earlier = 0; is_new && earlier < count; earlier++)
            is_new = strcmp(details[earlier].name, field->name) != 0;
        if (is_new)
            details[count++] = *field;
    }
    return count;
}

void json_write_field(FILE *out, const sonde_field *field)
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

void json_write_fields(FILE *out, const sonde_field *fields, size_t count)
{
    putc('{', out);
    for (size_t i = 0; i < count; i++) {
        fputs(i ? "," : "", out);
        json_write_text(out, text_of(fields[i].name));
        putc(':', out);
        json_write_field(out, &fields[i]);
    }
    putc('}', out);
}
