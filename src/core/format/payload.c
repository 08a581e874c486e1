/* An event's fields to bytes and back, driven by the schema. */
#include "core/format/payload.h"

/* With these, EVENT_MAX_ARGS arguments always fit one event. */
enum {
    MAX_ARG_NAME = 64,
    MAX_ARG_TEXT = 400
};

enum {
    SHORT_LIMIT = 1 << 14 /* a varint below it takes at most two bytes */
};

/* Encoders are inlined into one function for each kind of event. In a program that streams weights,
 * tables and jumps through them are never in the cache. */

INLINED void put_bytes(struct encoder *encoder, const void *bytes, size_t size)
{
    __asm__(""
            : "+r"(size)); /* knowing a bound, gcc would use `rep movs`, which is slow to start */
    if (size > 0 && encoder->out && encoder->size + size <= encoder->capacity)
        memcpy(encoder->out + encoder->size, bytes, size);
    encoder->size += size;
}

static void put_long_varint(struct encoder *encoder, uint64_t value)
{
    size_t size = varint_size(value);
    if (encoder->out && encoder->size + size <= encoder->capacity)
        varint_put(encoder->out + encoder->size, value);
    encoder->size += size;
}

/* Most values take one byte or two, at random: a branch on that would be guessed wrong. */
INLINED size_t put_short_varint(uint8_t *out, uint64_t value)
{
    uint64_t is_long = (value + (SHORT_LIMIT - 0x80)) / SHORT_LIMIT;
    uint16_t bytes = (uint16_t)(value + (value & ~0x7FU) + (is_long << 7));
    memcpy(out, &bytes, sizeof bytes);
    return 1 + is_long;
}

INLINED void put_varint(struct encoder *encoder, uint64_t value)
{
    if (UNLIKELY(value >= SHORT_LIMIT || encoder->size + 2 > encoder->capacity))
        put_long_varint(encoder, value);
    else
        encoder->size += put_short_varint(encoder->out + encoder->size, value);
}

static void put_text(struct encoder *encoder, struct text text, size_t limit)
{
    encoder->cut |= text.size > limit;
    text = text_prefix(text, limit);
    put_varint(encoder, text.size);
    put_bytes(encoder, text.bytes, text.size);
}

static void put_list(struct encoder *encoder, struct list list)
{
    size_t count = MIN(list.count, (size_t)EVENT_MAX_LIST);
    encoder->cut |= count < list.count;
    put_varint(encoder, count);
    const int64_t *item = list.items, *end = count ? item + count : item;
    /* With room for the longest, the place can stay in a register. Workers' times come this way. */
    if (encoder->out && encoder->size + count * VARINT_MAX_SIZE <= encoder->capacity) {
        uint8_t *out = encoder->out + encoder->size;
        for (; item < end; item++) {
            uint64_t value = zigzag(*item);
            out = LIKELY(value < SHORT_LIMIT) ? out + put_short_varint(out, value)
                                              : varint_put(out, value);
        }
        encoder->size = (size_t)(out - encoder->out);
    }
    for (; item < end; item++)
        put_varint(encoder, zigzag(*item));
}

static void put_array(struct encoder *encoder, const void *items, size_t count, size_t item_size)
{
    encoder->cut |= count > EVENT_MAX_LIST;
    count = MIN(count, (size_t)EVENT_MAX_LIST);
    put_varint(encoder, count);
    put_bytes(encoder, items, count * item_size);
}

static void put_args(struct encoder *encoder, struct args args)
{
    size_t count = args.items ? MIN(args.count, (size_t)EVENT_MAX_ARGS) : 0;
    encoder->cut |= count < args.count;
    put_varint(encoder, count);
    for (size_t i = 0; i < count; i++) {
        const sonde_arg *arg = &args.items[i];
        put_text(encoder, text_of(arg->name), MAX_ARG_NAME);
        put_varint(encoder, arg->type);
        if (arg->type == SONDE_ARG_TEXT)
            put_text(encoder, text_of(arg->value.text), MAX_ARG_TEXT);
        else if (arg->type == SONDE_ARG_REAL)
            put_bytes(encoder, &arg->value.real, sizeof(double));
        else
            put_varint(encoder, arg->type == SONDE_ARG_INT ? zigzag(arg->value.i) : arg->value.u);
    }
}

INLINED void put_field(struct encoder *encoder, enum field_type type, const void *value)
{
    switch (type) {
    case FIELD_UINT:
    case FIELD_TICKS:
    case FIELD_HANDLE:
        put_varint(encoder, *(const uint64_t *)value);
        break;
    case FIELD_INT:
        put_varint(encoder, zigzag(*(const int64_t *)value));
        break;
    case FIELD_COUNT:
        put_varint(encoder, (uint64_t)MAX(*(const int64_t *)value, UNKNOWN) + 1);
        break;
    case FIELD_REAL:
        put_bytes(encoder, value, sizeof(double));
        break;
    case FIELD_TEXT:
        put_text(encoder, *(const struct text *)value, EVENT_MAX_TEXT);
        break;
    case FIELD_LIST:
        put_list(encoder, *(const struct list *)value);
        break;
    case FIELD_FLOATS:
        put_array(encoder, ((const struct floats *)value)->items,
                  ((const struct floats *)value)->count, sizeof(float));
        break;
    case FIELD_SHORTS:
        put_array(encoder, ((const struct shorts *)value)->items,
                  ((const struct shorts *)value)->count, sizeof(int16_t));
        break;
    case FIELD_ARGS:
        put_args(encoder, *(const struct args *)value);
        break;
    }
}

#define FIELD(type, name) put_field(encoder, FIELD_##type, &event->name);
#define CONTENT(type, name)     \
    if (encoder->omit_content)  \
        put_varint(encoder, 0); \
    else                        \
        FIELD(type, name)
#define EVENT(number, kind, name, role, subject, fields)                                    \
    static void encode_##name(struct encoder *restrict encoder, const void *restrict given) \
    {                                                                                       \
        __attribute__((unused)) const struct name##_event *event = given;                   \
        fields                                                                              \
    }
#include "core/format/events.def"

void payload_encode(struct encoder *encoder, enum event_kind kind, const void *fields)
{
    static void (*const encoders[EVENT_KIND_LIMIT])(struct encoder *, const void *) = {
#define EVENT(number, kind, name, ...) [number] = encode_##name,
#include "core/format/events.def"
    };
    encoders[kind](encoder, fields);
}

static double get_real(struct cursor *cursor)
{
    double value = 0;
    struct text bytes = cursor_bytes(cursor, sizeof value);
    memcpy(&value, bytes.bytes, bytes.size);
    return value;
}

bool args_next(struct cursor *cursor, struct decoded_arg *arg)
{
    if (cursor->at == cursor->end)
        return false;
    arg->name = cursor_text(cursor);
    arg->type = cursor_varint(cursor);
    if (arg->type == SONDE_ARG_TEXT)
        arg->text = cursor_text(cursor);
    else if (arg->type == SONDE_ARG_REAL)
        arg->real = get_real(cursor);
    else if (arg->type == SONDE_ARG_INT)
        arg->i = unzigzag(cursor_varint(cursor));
    else
        arg->u = cursor_varint(cursor);
    return !cursor->failed;
}

static struct args get_args(struct cursor *cursor)
{
    struct args args = {.count = cursor_varint(cursor)};
    const uint8_t *start = cursor->at;
    struct decoded_arg arg;
    for (size_t i = 0; i < args.count && !cursor->failed; i++) {
        if (!args_next(cursor, &arg))
            cursor->failed = true;
    }
    args.encoded = (struct text){(const char *)start, (size_t)(cursor->at - start)};
    return args;
}

/* What is left of a list_space. */
struct room {
    int64_t *items;
    float *floats;
    int16_t *shorts;
};

/* Copies the items to `out`, where they are aligned. Returns how many. */
static size_t get_array(struct cursor *cursor, void *out, size_t item_size)
{
    uint64_t count = cursor_varint(cursor);
    struct text bytes = cursor_bytes(cursor, MIN(count, EVENT_MAX_PAYLOAD) * item_size);
    memcpy(out, bytes.bytes, bytes.size);
    return bytes.size / item_size;
}

static struct list get_list(struct cursor *cursor, int64_t **space)
{
    uint64_t count = cursor_varint(cursor);
    if (count > (uint64_t)(cursor->end - cursor->at)) {
        cursor->failed = true;
        count = 0;
    }
    struct cursor items = *cursor;
    int64_t *out = *space;
    for (size_t i = 0; i < count; i++)
        out[i] = unzigzag(cursor_varint(&items));
    *cursor = items;
    *space += count;
    return (struct list){out, count};
}

static void get_field(struct cursor *cursor, enum field_type type, void *value, struct room *room)
{
    switch (type) {
    case FIELD_UINT:
    case FIELD_TICKS:
    case FIELD_HANDLE:
        *(uint64_t *)value = cursor_varint(cursor);
        break;
    case FIELD_INT:
        *(int64_t *)value = unzigzag(cursor_varint(cursor));
        break;
    case FIELD_COUNT:
        *(int64_t *)value = (int64_t)(cursor_varint(cursor) & INT64_MAX) - 1;
        break;
    case FIELD_REAL:
        *(double *)value = get_real(cursor);
        break;
    case FIELD_TEXT:
        *(struct text *)value = cursor_text(cursor);
        break;
    case FIELD_LIST:
        *(struct list *)value = get_list(cursor, &room->items);
        break;
    case FIELD_FLOATS:
        *(struct floats *)value =
            (struct floats){room->floats, get_array(cursor, room->floats, sizeof(float))};
        room->floats += ((struct floats *)value)->count;
        break;
    case FIELD_SHORTS:
        *(struct shorts *)value =
            (struct shorts){room->shorts, get_array(cursor, room->shorts, sizeof(int16_t))};
        room->shorts += ((struct shorts *)value)->count;
        break;
    case FIELD_ARGS:
        *(struct args *)value = get_args(cursor);
        break;
    }
}

bool payload_decode(enum event_kind kind, struct text payload, union event_fields *fields,
                    struct list_space *space)
{
    /* Zero bytes decode to each type's empty value. */
    static const uint8_t zeros[sizeof(double)];
    if (payload.size > EVENT_MAX_PAYLOAD)
        return false;
    struct cursor cursor = cursor_over(payload.bytes, payload.size);
    struct room room = {space->items, space->floats, space->shorts};
    char *value = (char *)fields;
    for (const struct field_schema *field = event_schemas[kind].fields; field->name[0]; field++) {
        struct cursor absent = cursor_over(zeros, sizeof zeros);
        get_field(cursor.at < cursor.end ? &cursor : &absent, field->type, value, &room);
        if (cursor.failed)
            return false;
        value += field_size(field->type);
    }
    return true;
}
