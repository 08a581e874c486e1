/* Reads the file around Chrome's trace events. */
#include "tool/trace/import/import.h"
#include "tool/trace/import/phases.h"

static const char BYTE_ORDER_MARK[] = "\xEF\xBB\xBF";

struct file {
    struct scanner scanner;
    struct import import;
    bool is_trace; /* it has something that the format defines */
};

/* The format lets a list lack its bracket, but an event that is half there was cut. Some writers
 * end it with empty braces, to follow the last comma. */
static void read_events(struct file *file)
{
    struct scanner *scanner = &file->scanner;
    struct import *import = &file->import;
    scanner_items (scanner) {
        if (!scanner_take(scanner, '{'))
            scanner_expected(scanner, "an event in braces");
        if (scanner_take(scanner, '}'))
            continue;
        chrome_event_read(scanner, &import->event);
        import->items.is_cut = scanner->is_cut;
        if (scanner->is_cut)
            break;
        file->is_trace |= import->event.phase.count > 0;
        import_event(import);
    }
}

static void read_samples(struct file *file)
{
    scanner_items (&file->scanner) {
        bool is_sample = scanner_peek(&file->scanner) == '{';
        scanner_value(&file->scanner);
        file->import.items.omissions.events[SKIP_SAMPLE]++;
        file->is_trace |= is_sample;
    }
}

static void read_devices(struct file *file)
{
    struct scanner *scanner = &file->scanner;
    struct items *items = &file->import.items;
    struct chrome_event *device = &file->import.event;
    uint64_t place = 0;
    scanner_items (scanner) {
        if (!scanner_take(scanner, '{')) {
            scanner_value(scanner);
            continue;
        }
        chrome_event_read(scanner, device);
        uint64_t id = device->id.count ? strtoull(device->id.items, NULL, 10) : place;
        *vector_at(&items->device_names, map_number_of(&items->device_ids, id)) =
            map_number(&items->texts, built(&device->name));
        place++;
    }
}

/* These sections hold traces of other formats. The rest describe the file. */
static void read_other_member(struct file *file)
{
    static const char *const sections[] = {"systemTraceEvents", "powerTraceAsString",
                                           "androidProcessDump", "cgroupDump"};
    struct scanner *scanner = &file->scanner;
    const char *section = NULL;
    for (size_t i = 0; i < COUNT_OF(sections); i++)
        section = is_word(&scanner->text, sections[i]) ? sections[i] : section;
    bool is_base = is_word(&scanner->text, "baseTimeNanoseconds");
    bool is_nested = scanner_peek(scanner) == '{' || scanner_peek(scanner) == '[';
    struct scalar value = scanner_value(scanner);
    if (is_base && value.number > 0 && value.number < 0x1p62)
        file->import.items.base_ns = (int64_t)value.number;
    if (section && (is_nested || value.text.size > 0)) {
        map_number(&file->import.items.omissions.sections, text_of(section));
        file->is_trace = true;
    }
}

static void read_object(struct file *file)
{
    struct scanner *scanner = &file->scanner;
    scanner_members (scanner) {
        if (is_word(&scanner->text, "traceEvents") && scanner_take(scanner, '['))
            read_events(file);
        else if (is_word(&scanner->text, "samples") && scanner_take(scanner, '['))
            read_samples(file);
        else if (is_word(&scanner->text, "deviceProperties") && scanner_take(scanner, '['))
            read_devices(file);
        else
            read_other_member(file);
    }
    file->import.items.is_cut = scanner->is_cut;
}

static bool is_gzip(struct text start)
{
    return text_equal(text_prefix(start, 2), text_of("\x1F\x8B"));
}

bool import_takes(struct text start)
{
    return is_gzip(start) ||
           (start.size > 0 && start.bytes[0] && strchr("[{ \t\r\n\xEF", start.bytes[0]));
}

struct text import_chrome(struct source source, struct text start, const char *path,
                          uint64_t *skipped_arguments)
{
    struct file *file = NEW(struct file);
    struct scanner *scanner = &file->scanner;
    struct items *items = &file->import.items;
    file->import.path = path;
    *scanner = (struct scanner){is_gzip(start) ? source_inflated(source, path) : source, path,
                                is_gzip(start)};
    map_number(&items->texts, text_of(""));
    items->first_time = NEVER;
    for (const char *mark = BYTE_ORDER_MARK; *mark && scanner_take(scanner, *mark);)
        mark++;
    if (scanner_take(scanner, '['))
        read_events(file);
    else if (scanner_take(scanner, '{'))
        read_object(file);
    else
        fail("%s is not a Sonde trace: it %s", path,
             scanner->is_compressed ? "is compressed with gzip, and holds no JSON"
                                    : "does not begin as one");
    if (!file->is_trace)
        fail("%s is not a Sonde trace: it is JSON, but has none of Chrome's trace events%s", path,
             items->is_cut ? " before it is cut short" : "");
    if (scanner_peek(scanner) != END_OF_INPUT)
        scanner_expected(scanner, "the end of the file");
    import_name_counters(items);
    items_pair(items);
    items_join_queues(items);
    items_nest(items);
    struct text trace = items_as_trace(items);
    *skipped_arguments = items->omissions.arguments;
    return trace;
}
