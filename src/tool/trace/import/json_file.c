/* The members of a file of Chrome's JSON. */
#include "tool/trace/import/json_file.h"

#include <inttypes.h>

#include "tool/trace/import/event.h"

static const char BYTE_ORDER_MARK[] = "\xEF\xBB\xBF";

struct file {
    struct scanner scanner;
    struct json_file *found;
    struct producer *output;
    bool is_trace; /* it has something that the format defines */
};

/* The format lets a list lack its bracket, but an event that is half there was cut. Some writers
 * end it with empty braces, to follow the last comma. */
static void read_events(struct file *file)
{
    struct scanner *scanner = &file->scanner;
    scanner_items (scanner) {
        if (!scanner_take(scanner, '{'))
            scanner_expected(scanner, "an event in braces");
        if (scanner_take(scanner, '}'))
            continue;
        string_builder *batch = producer_batch(file->output);
        size_t before = batch->count;
        struct packed_object event = chrome_event_pack(scanner, batch);
        file->found->is_cut = scanner->is_cut;
        if (scanner->is_cut) {
            batch->count = before;
            break;
        }
        file->is_trace |= event.has_phase;
        chrome_event_pack_end(batch, OBJECT_EVENT);
        producer_may_send(file->output);
    }
}

static void read_samples(struct file *file)
{
    scanner_items (&file->scanner) {
        bool is_sample = scanner_peek(&file->scanner) == '{';
        scanner_value(&file->scanner);
        file->found->samples++;
        file->is_trace |= is_sample;
    }
}

static void read_devices(struct file *file)
{
    struct scanner *scanner = &file->scanner;
    uint64_t place = 0;
    scanner_items (scanner) {
        if (!scanner_take(scanner, '{')) {
            scanner_value(scanner);
            continue;
        }
        string_builder *batch = producer_batch(file->output);
        if (!chrome_event_pack(scanner, batch).has_id)
            chrome_event_pack_id(batch, text_of(format("%" PRIu64, place)));
        chrome_event_pack_end(batch, OBJECT_DEVICE);
        producer_may_send(file->output);
        place++;
    }
}

/* These sections hold traces of other formats. The rest describe the file. */
static void read_other_member(struct file *file)
{
    static const char *const sections[SECTION_KINDS] = {"systemTraceEvents", "powerTraceAsString",
                                                        "androidProcessDump", "cgroupDump"};
    struct scanner *scanner = &file->scanner;
    const char *section = NULL;
    for (size_t i = 0; i < COUNT_OF(sections); i++)
        section = is_word(scanner->key, sections[i]) ? sections[i] : section;
    bool is_base = is_word(scanner->key, "baseTimeNanoseconds");
    bool is_nested = scanner_peek(scanner) == '{' || scanner_peek(scanner) == '[';
    const struct scalar *value = scanner_value(scanner);
    int64_t base = number_as_count(&value->number);
    if (is_base && base > 0 && base < 1LL << 62)
        file->found->base_ns = base;
    if (section && (is_nested || value->text.size > 0)) {
        const char **listed = file->found->sections;
        while (*listed && *listed != section)
            listed++;
        *listed = section;
        file->is_trace = true;
    }
}

static void read_object(struct file *file)
{
    struct scanner *scanner = &file->scanner;
    scanner_members (scanner) {
        if (is_word(scanner->key, "traceEvents") && scanner_take(scanner, '['))
            read_events(file);
        else if (is_word(scanner->key, "samples") && scanner_take(scanner, '['))
            read_samples(file);
        else if (is_word(scanner->key, "deviceProperties") && scanner_take(scanner, '['))
            read_devices(file);
        else
            read_other_member(file);
    }
    file->found->is_cut = scanner->is_cut;
}

void json_file_read(struct producer *output, void *json_file)
{
    struct json_file *found = json_file;
    const char *path = found->path;
    struct file *file = NEW(struct file);
    struct scanner *scanner = &file->scanner;
    *file =
        (struct file){{found->is_compressed ? source_inflated(found->source, path) : found->source,
                       path, found->is_compressed},
                      found,
                      output};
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
             found->is_cut ? " before it is cut short" : "");
    if (scanner_peek(scanner) != END_OF_INPUT)
        scanner_expected(scanner, "the end of the file");
}
