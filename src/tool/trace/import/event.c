/* Reads one event's members. */
#include "tool/trace/import/event.h"

#include <math.h>

/* One byte more than a trace holds, which shows that it is cut. */
static void set_text(string_builder *to, struct text text)
{
    to->count = 0;
    if (text.size > 0)
        append(to, text_prefix(text, EVENT_MAX_TEXT + 1));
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
    scanner_members (scanner)
        read_arg(scanner, vector_at(&event->args, event->arg_count++));
}

static void read_scoped_id(struct scanner *scanner, struct chrome_event *event)
{
    scanner_members (scanner) {
        event->has_local_id = is_word(&scanner->text, "local");
        set_text(&event->id, scanner_value(scanner).text);
    }
}

void chrome_event_read(struct scanner *scanner, struct chrome_event *event)
{
    const struct member {
        const char *key;
        string_builder *text;
        long double *number;
    } members[] = {
        {"ph", &event->phase},
        {"name", &event->name},
        {"cat", &event->category},
        {"pid", &event->pid},
        {"tid", &event->tid},
        {"ts", .number = &event->ts},
        {"dur", .number = &event->dur},
        {"id", &event->id},
        {"scope", &event->scope},
        {"bind_id", &event->bind_id},
        {"flow_in", .number = &event->flow_in},
        {"flow_out", .number = &event->flow_out},
        {0},
    };
    for (const struct member *member = members; member->key; member++) {
        if (member->text)
            member->text->count = 0;
        if (member->number)
            *member->number = NAN;
    }
    event->has_local_id = false;
    event->arg_count = 0;
    scanner_members (scanner) {
        const string_builder *key = &scanner->text;
        const struct member *member = members;
        while (member->key && !is_word(key, member->key))
            member++;
        if (member->text)
            set_text(member->text, scanner_value(scanner).text);
        else if (member->number)
            *member->number = number_of(scanner_value(scanner));
        else if (is_word(key, "args") && scanner_take(scanner, '{'))
            read_args(scanner, event);
        else if (is_word(key, "id2") && scanner_take(scanner, '{'))
            read_scoped_id(scanner, event);
        else
            scanner_value(scanner);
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
        if (is_word(&event->args.items[i].key, key))
            return &event->args.items[i];
    }
    return &missing;
}

int64_t chrome_count(const struct chrome_event *event, const char *key)
{
    long double number = chrome_arg(event, key)->number;
    return number >= 0 && number < 0x1p63 ? (int64_t)number : UNKNOWN;
}
