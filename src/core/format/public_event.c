/* Turns an event's fields into the public form, driven by the schema. */
#include "core/format/public_event.h"

#include <stdio.h>

#include "core/format/io.h"
#include "core/format/payload.h"
#include "core/format/steps.h"

void public_event_begin(struct public_event *out, sonde_event head)
{
    out->event = head;
    out->event.fields = out->fields;
    out->text_size = 0;
}

void public_event_add(struct public_event *out, sonde_field field)
{
    if (out->event.field_count < PUBLIC_MAX_FIELDS)
        out->fields[out->event.field_count++] = field;
}

/* A copy with a NUL after it. */
static struct text keep(struct public_event *out, struct text text)
{
    if (out->text_size + text.size >= sizeof out->text)
        return text_of("");
    char *copy = memcpy(out->text + out->text_size, text.bytes, text.size);
    copy[text.size] = '\0';
    out->text_size += text.size + 1;
    return (struct text){copy, text.size};
}

static sonde_field text_field(struct public_event *out, const char *name, struct text text)
{
    text = keep(out, text);
    return (sonde_field){name, SONDE_FIELD_TEXT, .count = text.size, .value.text = text.bytes};
}

void public_event_add_text(struct public_event *out, const char *name, struct text text)
{
    public_event_add(out, text_field(out, name, text));
}

static void add_args(struct public_event *out, struct args args)
{
    struct cursor cursor = cursor_over(args.encoded.bytes, args.encoded.size);
    for (struct decoded_arg arg; args_next(&cursor, &arg);) {
        const char *name = keep(out, arg.name).bytes;
        bool is_number = arg.type == SONDE_ARG_INT || arg.type == SONDE_ARG_REAL;
        sonde_field field =
            arg.type == SONDE_ARG_TEXT
                ? text_field(out, name, arg.text)
                : (sonde_field){name, is_number ? (uint32_t)arg.type : SONDE_FIELD_UINT,
                                .value.u = arg.u};
        field.is_argument = true;
        public_event_add(out, field);
    }
}

/* The name of a field's value, if the field is an enum; else NULL. */
static const char *value_name(const char *field, uint64_t value)
{
    static const char *const tensors[] = {"input", "output", "logits"};
    static const struct {
        const char *field;
        uint64_t limit;
        const char *(*name)(uint64_t);
    } enums[] = {{"op", IO_OP_LIMIT, io_op_name},
                 {"via", IO_VIA_LIMIT, io_via_name},
                 {"device", IO_DEVICE_LIMIT, io_device_name},
                 {"outcome", IO_OUTCOME_LIMIT, io_outcome_name}};
    if (strcmp(field, "phase") == 0 && value < PHASE_LIMIT)
        return phase_name((enum phase)value);
    if (strcmp(field, "role") == 0 && value < MODEL_ROLE_LIMIT)
        return role_name((enum model_role)value);
    if (strcmp(field, "ending") == 0 && value < ENDING_COUNT)
        return ending_name((enum request_ending)value);
    if (strcmp(field, "step") == 0 && value < STEP_LIMIT)
        return step_name((enum step)value);
    if (strcmp(field, "of") == 0 && value < COUNT_OF(tensors))
        return tensors[value];
    for (size_t i = 0; i < COUNT_OF(enums); i++) {
        if (value < enums[i].limit && strcmp(field, enums[i].field) == 0)
            return enums[i].name(value);
    }
    return NULL;
}

static sonde_field uint_field(struct public_event *out, const char *name, uint64_t value)
{
    if (value == NO_REQUEST && strcmp(name, "request") == 0)
        return (sonde_field){name, SONDE_FIELD_NULL};
    const char *word = value_name(name, value);
    return word ? text_field(out, name, text_of(word))
                : (sonde_field){name, SONDE_FIELD_UINT, .value.u = value};
}

static sonde_field ticks_field(struct public_event *out, const char *name, uint64_t ticks,
                               uint64_t tick_length)
{
    char with_unit[32];
    snprintf(with_unit, sizeof with_unit, "%s_ns", name);
    return (sonde_field){keep(out, text_of(with_unit)).bytes, SONDE_FIELD_REAL,
                         .value.real = (double)ticks * (double)tick_length / 0x1p32};
}

/* No event has two such fields. */
static sonde_field shorts_field(struct public_event *out, const char *name, struct shorts shorts)
{
    size_t count = MIN(shorts.count, COUNT_OF(out->widened));
    for (size_t i = 0; i < count; i++)
        out->widened[i] = shorts.items[i];
    return (sonde_field){name, SONDE_FIELD_INTS, 0, count, {.ints = out->widened}};
}

/* An age is stored, but a time is what readers want. */
static sonde_field start_field(const struct public_event *out, int64_t age)
{
    return (sonde_field){"start_ns", age < 0 ? SONDE_FIELD_NULL : SONDE_FIELD_INT,
                         .value.i = (int64_t)(out->event.time_ns - (uint64_t)age)};
}

static sonde_field field_of(struct public_event *out, const struct field_schema *schema,
                            const void *value, uint64_t tick_length)
{
    const char *name = schema->name;
    const struct list *list = value;
    const struct floats *floats = value;
    switch (schema->type) {
    case FIELD_UINT:
        return uint_field(out, name, *(const uint64_t *)value);
    case FIELD_TICKS:
        return ticks_field(out, name, *(const uint64_t *)value, tick_length);
    case FIELD_HANDLE:
        return (sonde_field){name, SONDE_FIELD_HANDLE, .value.u = *(const uint64_t *)value};
    case FIELD_REAL:
        return (sonde_field){name, SONDE_FIELD_REAL, .value.real = *(const double *)value};
    case FIELD_TEXT:
        return text_field(out, name, *(const struct text *)value);
    case FIELD_LIST:
        return (sonde_field){name, SONDE_FIELD_INTS, 0, list->count, {.ints = list->items}};
    case FIELD_SHORTS:
        return shorts_field(out, name, *(const struct shorts *)value);
    case FIELD_FLOATS:
        return (sonde_field){name, SONDE_FIELD_FLOATS, 0, floats->count, {.floats = floats->items}};
    default:
        if (strcmp(name, "age_ns") == 0)
            return start_field(out, *(const int64_t *)value);
        if (schema->type == FIELD_COUNT && *(const int64_t *)value == UNKNOWN)
            return (sonde_field){name, SONDE_FIELD_NULL};
        return (sonde_field){name, SONDE_FIELD_INT, .value.i = *(const int64_t *)value};
    }
}

void public_event_add_fields(struct public_event *out, enum event_kind kind,
                             const union event_fields *fields, uint64_t tick_length)
{
    const char *value = (const char *)fields;
    for (const struct field_schema *field = event_schemas[kind].fields; field->name[0]; field++) {
        if (field->type == FIELD_ARGS)
            add_args(out, *(const struct args *)value);
        else
            public_event_add(out, field_of(out, field, value, tick_length));
        value += field_size(field->type);
    }
}
