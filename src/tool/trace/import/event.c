/* Packs an event's members into bytes as they are read, and unpacks them. */
#include "tool/trace/import/event.h"

#include "tool/trace/import/operands.h"

/* Each member is a byte with its code, and then its value. A text is its size in two bytes, itself
 * and a NUL. A number is its `decimals`, and then as much of the rest as it needs. */
enum code {
    CODE_END, /* and what it was, in a byte */
    CODE_PHASE,
    CODE_NAME,
    CODE_CATEGORY,
    CODE_PID,
    CODE_TID,
    CODE_ID,
    CODE_SCOPE,
    CODE_BIND_ID,
    CODE_TS,
    CODE_DUR,
    CODE_FLOW_IN,
    CODE_FLOW_OUT,
    CODE_LOCAL_ID,
    CODE_GLOBAL_ID,
    CODE_ARG,        /* its key. One of the next follows, unless it has no type. */
    CODE_ARG_TEXT,   /* a text, and then a number */
    CODE_ARG_NUMBER, /* the same */
    CODE_ARG_VALUE,  /* that number's code */
    CODE_ARG_AXES,
    CODE_ARG_LIST /* a text */
};

/* One byte more than a trace holds, which shows that it is cut. */
enum {
    LONGEST_TEXT = EVENT_MAX_TEXT + 1
};

/* Returns where the value goes. */
static inline char *pack_code(string_builder *out, enum code code, size_t size)
{
    if (UNLIKELY(out->count + 1 + size > out->capacity)) {
        out->items = reallocate(out->items, 2, out->count + 1 + size);
        out->capacity = 2 * (out->count + 1 + size);
    }
    char *at = out->items + out->count;
    out->count += 1 + size;
    *at = (char)code;
    return at + 1;
}

INLINED void pack_text(string_builder *out, enum code code, struct text text)
{
    uint16_t size = (uint16_t)text_prefix(text, LONGEST_TEXT).size;
    char *at = pack_code(out, code, sizeof size + size + 1);
    memcpy(at, &size, sizeof size);
    if (size > 0)
        memcpy(at + sizeof size, text.bytes, size);
    at[sizeof size + size] = '\0';
}

static inline const char *unpack_text(const char *at, struct text *text)
{
    uint16_t size = 0;
    memcpy(&size, at, sizeof size);
    *text = (struct text){at + sizeof size, size};
    return at + sizeof size + size + 1;
}

static inline void pack_number(string_builder *out, enum code code, const struct number *number)
{
    char *at = pack_code(out, code, 1 + sizeof number->other);
    *at = (char)number->decimals;
    if (UNLIKELY(number->decimals == NUMBER_OTHER)) {
        memcpy(at + 1, &number->other, sizeof number->other);
    } else {
        memcpy(at + 1, &number->digits, sizeof number->digits);
        out->count -= sizeof number->other - sizeof number->digits;
    }
}

static void pack_axes(struct scanner *scanner, string_builder *out)
{
    int64_t axes[3] = {0};
    size_t axis = 0;
    scanner_items (scanner) {
        int64_t size = number_as_count(scanner_number(scanner));
        if (axis < COUNT_OF(axes))
            axes[axis++] = size > 0 && size <= INT32_MAX ? size : 0;
    }
    if (axes[0] | axes[1] | axes[2])
        memcpy(pack_code(out, CODE_ARG_AXES, sizeof axes), axes, sizeof axes);
}

struct short_text {
    size_t size; /* past the room if it did not fit */
    char bytes[EVENT_MAX_TEXT];
};

static void add_text(struct short_text *out, struct text text)
{
    if (text.size > 0 && out->size + text.size <= sizeof out->bytes)
        memcpy(out->bytes + out->size, text.bytes, text.size);
    out->size += text.size;
}

/* Its bracket was taken. Sizes lie three lists deep at most, and what is deeper is passed over. */
static void print_list(struct scanner *scanner, struct short_text *out)
{
    enum {
        MOST_DEPTH = 3
    };
    add_text(out, text_of("["));
    bool is_first = true;
    for (size_t depth = 1; depth > 0;) {
        bool has_item = scanner_item(scanner, is_first);
        add_text(out, text_of(!has_item ? "]" : is_first ? "" : ","));
        is_first = has_item && depth < MOST_DEPTH && scanner_take(scanner, '[');
        if (has_item)
            add_text(out, is_first ? text_of("[") : scanner_value(scanner)->text);
        depth = depth + is_first - !has_item;
    }
}

__attribute__((noinline)) static void pack_list(struct scanner *scanner, string_builder *out)
{
    struct short_text list;
    list.size = 0;
    print_list(scanner, &list);
    if (list.size <= sizeof list.bytes)
        pack_text(out, CODE_ARG_LIST, (struct text){list.bytes, list.size});
}

static void pack_args(struct scanner *scanner, string_builder *out)
{
    scanner_members (scanner) {
        size_t packed_at = out->count;
        pack_text(out, CODE_ARG, scanner->key);
        if (scanner_take(scanner, '[')) {
            /* The scanner may have moved past its own copy of the key. */
            struct text key;
            unpack_text(out->items + packed_at + 1, &key);
            if (is_word(key, INPUT_DIMS) || is_word(key, INPUT_TYPES))
                pack_list(scanner, out);
            else
                pack_axes(scanner, out);
            continue;
        }
        const struct number *number = scanner_number(scanner);
        const struct scalar *value = &scanner->value;
        if (value->type) {
            pack_text(out, value->type == SCALAR_TEXT ? CODE_ARG_TEXT : CODE_ARG_NUMBER,
                      value->text);
            pack_number(out, CODE_ARG_VALUE, number);
        }
    }
}

static void pack_scoped_id(struct scanner *scanner, string_builder *out, bool *has_id)
{
    scanner_members (scanner) {
        pack_code(out, is_word(scanner->key, "local") ? CODE_LOCAL_ID : CODE_GLOBAL_ID, 0);
        struct text id = scanner_value(scanner)->text;
        pack_text(out, CODE_ID, id);
        *has_id = id.size > 0;
    }
}

/* CODE_END if it is none of these. Unrolled, each comparison is with a constant. */
static inline enum code code_of(struct text key)
{
    static const char keys[][sizeof "flow_out"] = {
        [CODE_PHASE] = "ph",    [CODE_NAME] = "name",       [CODE_CATEGORY] = "cat",
        [CODE_PID] = "pid",     [CODE_TID] = "tid",         [CODE_ID] = "id",
        [CODE_SCOPE] = "scope", [CODE_BIND_ID] = "bind_id", [CODE_TS] = "ts",
        [CODE_DUR] = "dur",     [CODE_FLOW_IN] = "flow_in", [CODE_FLOW_OUT] = "flow_out"};
#pragma GCC unroll 12
    for (enum code code = CODE_PHASE; code <= CODE_FLOW_OUT; code++) {
        if (is_word(key, keys[code]))
            return code;
    }
    return CODE_END;
}

struct packed_object chrome_event_pack(struct scanner *scanner, string_builder *out)
{
    struct packed_object object = {0};
    bool is_unescaped = false;
    scanner_members (scanner) {
        enum code code = code_of(scanner->key);
        if (code >= CODE_TS) {
            pack_number(out, code, scanner_number(scanner));
        } else if (code != CODE_END) {
            struct text text = scanner_value(scanner)->text;
            pack_text(out, code, text);
            object.has_phase = code == CODE_PHASE ? text.size > 0 : object.has_phase;
            object.has_id = code == CODE_ID ? text.size > 0 : object.has_id;
            /* ONNX Runtime writes the category first, and escapes nothing. */
            if (code == CODE_CATEGORY)
                is_unescaped =
                    is_word(text, "Node") || is_word(text, "Session") || is_word(text, "Kernel");
        } else if (is_word(scanner->key, "args") && scanner_take(scanner, '{')) {
            pack_args(scanner, out);
        } else if (is_word(scanner->key, "id2") && scanner_take(scanner, '{')) {
            pack_scoped_id(scanner, out, &object.has_id);
        } else {
            scanner_value(scanner);
        }
        scanner->forgives_strings = is_unescaped;
    }
    scanner->forgives_strings = false;
    return object;
}

void chrome_event_pack_id(string_builder *out, struct text id)
{
    pack_text(out, CODE_ID, id);
}

void chrome_event_pack_end(string_builder *out, enum object_kind kind)
{
    *pack_code(out, CODE_END, 1) = (char)kind;
}

static inline const char *unpack_number(const char *at, struct number *number)
{
    number->decimals = (int8_t)*at++;
    if (UNLIKELY(number->decimals == NUMBER_OTHER)) {
        memcpy(&number->other, at, sizeof number->other);
        return at + sizeof number->other;
    }
    memcpy(&number->digits, at, sizeof number->digits);
    return at + sizeof number->digits;
}

static const char *unpack_arg(const char *at, struct chrome_arg *arg)
{
    at = unpack_text(at, &arg->key);
    arg->axes[0] = arg->axes[1] = arg->axes[2] = 0;
    if (*at == CODE_ARG_TEXT || *at == CODE_ARG_NUMBER) {
        arg->type = *at == CODE_ARG_TEXT ? SCALAR_TEXT : SCALAR_NUMBER;
        return unpack_number(unpack_text(at + 1, &arg->text) + 1, &arg->number);
    }
    arg->type = SCALAR_NONE;
    arg->text = text_of("");
    arg->number.decimals = NUMBER_NONE;
    if (*at != CODE_ARG_AXES)
        return *at == CODE_ARG_LIST ? unpack_text(at + 1, &arg->text) : at;
    memcpy(arg->axes, at + 1, sizeof arg->axes);
    return at + 1 + sizeof arg->axes;
}

enum object_kind chrome_event_unpack(struct text *packed, struct chrome_event *event)
{
    static const uint8_t places[] = {
#define AT(member) offsetof(struct chrome_event, member)
        [CODE_PHASE] = AT(phase),
        [CODE_NAME] = AT(name),
        [CODE_CATEGORY] = AT(category),
        [CODE_PID] = AT(pid),
        [CODE_TID] = AT(tid),
        [CODE_ID] = AT(id),
        [CODE_SCOPE] = AT(scope),
        [CODE_BIND_ID] = AT(bind_id),
        [CODE_TS] = AT(ts),
        [CODE_DUR] = AT(dur),
        [CODE_FLOW_IN] = AT(flow_in),
        [CODE_FLOW_OUT] = AT(flow_out)
#undef AT
    };
#pragma GCC unroll 12
    for (enum code code = CODE_PHASE; code <= CODE_FLOW_OUT; code++) {
        if (code < CODE_TS)
            *(struct text *)((char *)event + places[code]) = text_of("");
        else
            ((struct number *)((char *)event + places[code]))->decimals = NUMBER_NONE;
    }
    event->has_local_id = false;
    event->arg_count = 0;
    const char *at = packed->bytes;
    for (enum code code = CODE_END; (code = (enum code)(*at++)) != CODE_END;) {
        if (code < CODE_TS)
            at = unpack_text(at, (struct text *)((char *)event + places[code]));
        else if (code <= CODE_FLOW_OUT)
            at = unpack_number(at, (struct number *)((char *)event + places[code]));
        else if (code == CODE_ARG)
            at = unpack_arg(at, vector_at(&event->args, event->arg_count++));
        else
            event->has_local_id = code == CODE_LOCAL_ID;
    }
    *packed = text_after(*packed, (size_t)(at + 1 - packed->bytes));
    return (enum object_kind)(*at);
}

const struct chrome_arg *chrome_arg(const struct chrome_event *event, const char *key)
{
    static const struct chrome_arg missing = {{"", 0}, {"", 0}, .number = {NUMBER_NONE}};
    struct text wanted = text_of(key);
    for (size_t i = 0; i < event->arg_count; i++) {
        if (text_equal(event->args.items[i].key, wanted))
            return &event->args.items[i];
    }
    return &missing;
}

int64_t chrome_count(const struct chrome_event *event, const char *key)
{
    return number_as_count(&chrome_arg(event, key)->number);
}
