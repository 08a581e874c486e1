/* An import's threads: one scans the JSON, one sorts and converts, and the caller reads. */
#include "tool/trace/import/conversion.h"
#include "tool/trace/import/import.h"
#include "tool/trace/import/json_file.h"
#include "tool/trace/import/phases.h"

struct request {
    struct json_file file;
    uint64_t *skipped_arguments;
};

static bool is_gzip(struct text start)
{
    return text_equal(text_prefix(start, 2), text_of("\x1F\x8B"));
}

bool import_takes(struct text start)
{
    return is_gzip(start) ||
           (start.size > 0 && start.bytes[0] && strchr("[{ \t\r\n\xEF", start.bytes[0]));
}

static void name_device(struct items *items, const struct chrome_event *device)
{
    uint64_t id = strtoull(device->id.bytes, NULL, 10);
    uint32_t name = map_number(&items->texts, device->name);
    *vector_at(&items->device_names, map_number_of(&items->device_ids, id)) = name;
}

static void take_events(struct import *import, struct json_file *file)
{
    struct items *items = &import->items;
    struct producer *reader = producer_start(json_file_read, file);
    for (struct text batch; (batch = producer_next(reader)).size > 0;) {
        while (batch.size > 0) {
            if (chrome_event_unpack(&batch, &import->event) == OBJECT_EVENT)
                import_event(import);
            else
                name_device(items, &import->event);
        }
    }
    items->is_cut = file->is_cut;
    items->base_ns = file->base_ns;
    items->omissions.events[SKIP_SAMPLE] += file->samples;
    for (size_t i = 0; i < SECTION_KINDS && file->sections[i]; i++)
        map_number(&items->omissions.sections, text_of(file->sections[i]));
}

static void convert(struct producer *output, void *context)
{
    struct request *request = context;
    struct import *import = NEW(struct import);
    struct items *items = &import->items;
    import->path = request->file.path;
    items_begin(items);
    take_events(import, &request->file);
    items_pair(items);
    items_join_queues(items);
    struct conversion *conversion = conversion_begin(items, output);
    items_nest(items, conversion);
    conversion_finish(conversion);
    *request->skipped_arguments = items->omissions.arguments;
}

struct producer *import_chrome(struct source source, struct text start, const char *path,
                               uint64_t *skipped_arguments)
{
    struct request *request = NEW(struct request);
    request->file = (struct json_file){source, path, is_gzip(start)};
    request->skipped_arguments = skipped_arguments;
    return producer_start(convert, request);
}
