/* Reads one event's members. */
#include "tool/trace/import/event.h"

#include <math.h>

static void set_text(string_builder *to, struct text text)
{
    to->count = 0;
    if (text.size > 0)
        append(to, text_prefix(text, EVENT_MAX_TEXT));
}

static long double number_of(struct scalar scalar)
{
    if (scalar.type != SCALAR_TEXT)
        return scalar.type ? scalar.number : NAN;
    char *end = NULL;
    long double number = strtold(scalar.text.bytes, &end);
    return scalar.text.size > 0 && !*end ? number : NAN;
}

static void read_arg(struct scanner *scanner, struct chrome_arg *arg)
{
    set_text(&arg->key, built(&scanner->text));
    memset(arg->axes, 0, sizeof arg->axes);
    struct scalar value = {0};
    if (scanner_take(scanner, '[')) {
        size_t axis = 0;
        scanner_items (scanner) {
            long double size = number_of(scanner_value(scanner));
            if (axis < COUNT_OF(arg->axes))
                arg->axes[axis++] = size > 0 && size <= INT32_MAX ? (int64_t)size : 0;
        }
    } else {
        value = scanner_value(scanner);
    }
    arg->type = value.type;
    arg->number = number_of(value);
    set_text(&arg->text, value.text);
}

static void read_args(struct scanner *scanner, struct chrome_event *event)
{
    scanner_members (scanner) {
        if (event->arg_count < MOST_IMPORTED_ARGS)
            read_arg(scanner, &event->args[event->arg_count++]);
        else
            scanner_value(scanner);
    }
}

static void read_scoped_id(struct scanner *scanner, struct chrome_event *event)
{
    scanner_members (scanner)
        set_text(&event->id, scanner_value(scanner).text);
}

void chrome_event_read(struct scanner *scanner, struct chrome_event *event)
{
    const struct {
        const char *key;
        string_builder *value;
    } texts[] = {{"ph", &event->phase}, {"name", &event->name}, {"cat", &event->category},
                 {"pid", &event->pid},  {"tid", &event->tid},   {"id", &event->id}};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        texts[i].value->count = 0;
    event->ts = event->dur = NAN;
    event->arg_count = 0;
    scanner_members (scanner) {
        const string_builder *key = &scanner->text;
        string_builder *text = NULL;
        for (size_t i = 0; !text && i < COUNT_OF(texts); i++)
            text = is_word(key, texts[i].key) ? texts[i].value : NULL;
        long double *number = is_word(key, "ts")    ? &event->ts
                              : is_word(key, "dur") ? &event->dur
                                                    : NULL;
        if (is_word(key, "args") && scanner_take(scanner, '{')) {
            read_args(scanner, event);
        } else if (is_word(key, "id2") && scanner_take(scanner, '{')) {
            read_scoped_id(scanner, event);
        } else if (text) {
            set_text(text, scanner_value(scanner).text);
        } else {
            long double value = number_of(scanner_value(scanner));
            *(number ? number : &value) = value;
        }
        /* ONNX Runtime writes the category first, and escapes nothing. */
        scanner->forgives_strings = is_word(&event->category, "Node") ||
                                    is_word(&event->category, "Session") ||
                                    is_word(&event->category, "Kernel");
    }
    scanner->forgives_strings = false;
}

const struct chrome_arg *chrome_arg(const struct chrome_event *event, const char *key)
{
    static const struct chrome_arg missing = {.number = NAN};
    for (size_t i = 0; i < event->arg_count; i++) {
        if (is_word(&event->args[i].key, key))
            return &event->args[i];
    }
    return &missing;
}

int64_t chrome_count(const struct chrome_event *event, const char *key)
{
    long double number = chrome_arg(event, key)->number;
    return number >= 0 && number < 0x1p63 ? (int64_t)number : UNKNOWN;
}
