/* Reads Chrome's trace events into items. */
#include <math.h>

#include "core/format/payload.h"
#include "core/hash.h"
#include "core/quantity.h"
#include "tool/trace/import/event.h"
#include "tool/trace/import/import.h"

static const char BYTE_ORDER_MARK[] = "\xEF\xBB\xBF";

/* Threads and processes whose ids are words get numbers from here on. */
static const uint32_t MADE_UP_IDS = 1U << 29;

enum {
    MOST_THREADS = 1 << 15
};

struct import {
    struct scanner scanner;
    struct items items;
    struct chrome_event event;
    struct map process_keys;
    struct map thread_keys;
    struct map async_keys;
    VECTOR(struct foreign_thread) asyncs; /* only for what is open in them */
    string_builder key;
    uint64_t events;
};

static struct text key_of(struct import *import, const string_builder *first,
                          const string_builder *second)
{
    import->key.count = 0;
    append(&import->key, built(first));
    append(&import->key, (struct text){"", 1});
    append(&import->key, built(second));
    return built(&import->key);
}

/* An id that is no number is a name too. */
static uint32_t id_of(struct items *items, const string_builder *word, size_t place, uint32_t *name)
{
    const char *at = built(word).bytes;
    int64_t id = take_number(&at);
    if (id >= 0 && id <= INT32_MAX && !*at)
        return (uint32_t)id;
    *name = map_number(&items->texts, built(word));
    return MADE_UP_IDS + (uint32_t)place;
}

static uint32_t thread_of(struct import *import)
{
    struct items *items = &import->items;
    const struct chrome_event *event = &import->event;
    uint32_t place = map_number(&import->thread_keys, key_of(import, &event->pid, &event->tid));
    if (place < items->threads.count)
        return place;
    if (place == MOST_THREADS)
        fail("%s has more than %d threads, which is the limit", import->scanner.path, MOST_THREADS);
    struct foreign_thread *thread = vector_push(&items->threads);
    thread->tid = id_of(items, &event->tid, place, &thread->name);
    thread->process = map_number(&import->process_keys, built(&event->pid));
    if (thread->process == items->processes.count) {
        struct foreign_process *process = vector_push(&items->processes);
        process->pid = id_of(items, &event->pid, thread->process, &process->name);
    }
    return place;
}

size_t items_encode(string_builder *payloads, enum event_kind kind, const void *fields)
{
    uint8_t bytes[EVENT_MAX_PAYLOAD];
    struct encoder encoder = {bytes, sizeof bytes};
    payload_encode(&encoder, kind, fields);
    append(payloads, (struct text){(char *)bytes, MIN(encoder.size, sizeof bytes)});
    return payloads->count - MIN(encoder.size, sizeof bytes);
}

static void keep_args(struct import *import, struct item *item)
{
    sonde_arg args[EVENT_MAX_ARGS];
    size_t count = 0;
    for (size_t i = 0; i < import->event.arg_count && count < EVENT_MAX_ARGS; i++) {
        const struct chrome_arg *arg = &import->event.args[i];
        const char *name = built(&arg->key).bytes;
        bool is_whole = fabsl(arg->number) < 0x1p63 && arg->number == truncl(arg->number);
        if (arg->type == SCALAR_TEXT)
            args[count++] = sonde_text(name, built(&arg->text).bytes);
        else if (arg->type)
            args[count++] = is_whole ? sonde_int(name, (int64_t)arg->number)
                                     : sonde_real(name, (double)arg->number);
    }
    if (count > 0)
        item->payload = items_encode(&import->items.payloads, EVENT_BEGIN,
                                     &(struct begin_event){{args, count}});
}

static void add_item(struct import *import, struct item item)
{
    item.payload_size = (uint32_t)(import->items.payloads.count - item.payload);
    item.serial = (uint32_t)import->items.list.count;
    *vector_push(&import->items.list) = item;
}

static void add_point(struct import *import, struct item item, enum event_kind kind,
                      const void *fields)
{
    item.type = ITEM_POINT;
    item.kind = (uint8_t)kind;
    item.end = item.start;
    if (fields)
        item.payload = items_encode(&import->items.payloads, kind, fields);
    else
        keep_args(import, &item);
    add_item(import, item);
}

static void add_slice(struct import *import, struct item item)
{
    classify_slice(&import->items, &import->event, &item);
    if (item.type != ITEM_DEVICE)
        keep_args(import, &item);
    add_item(import, item);
}

static void add_counters(struct import *import, struct item item)
{
    const struct chrome_event *event = &import->event;
    for (const struct chrome_arg *arg = event->args; arg < event->args + event->arg_count; arg++) {
        char *name = event->arg_count == 1
                         ? format("%s", built(&event->name).bytes)
                         : format("%s %s", built(&event->name).bytes, built(&arg->key).bytes);
        item.name = map_number(&import->items.texts, text_of(name));
        release(name);
        if (arg->type)
            add_point(import, item, EVENT_COUNTER, &(struct counter_event){(double)arg->number});
    }
}

/* NULL if nothing is open there. */
static struct item *close_last(struct items *items, struct foreign_thread *thread, int64_t time)
{
    items->skipped += thread->open.count == 0;
    if (thread->open.count == 0)
        return NULL;
    struct item *begun = &items->list.items[thread->open.items[--thread->open.count]];
    begun->end = MAX(time, begun->start);
    return begun;
}

/* It becomes a range once it ends. Until then it is an instant. */
static void follow_async(struct import *import, struct item item, bool begins)
{
    struct items *items = &import->items;
    struct text key = key_of(import, &import->event.category, &import->event.id);
    struct foreign_thread *async = vector_at(&import->asyncs, map_number(&import->async_keys, key));
    if (begins) {
        *vector_push(&async->open) = items->list.count;
        add_point(import, item, EVENT_INSTANT, NULL);
        return;
    }
    struct item *begun = close_last(items, async, item.start);
    if (begun) {
        struct range_event range = {(uint64_t)(begun->end - begun->start)};
        begun->payload = items_encode(&items->payloads, EVENT_RANGE, &range);
        begun->payload_size = (uint32_t)(items->payloads.count - begun->payload);
        begun->kind = EVENT_RANGE;
        begun->start = begun->end;
    }
}

/* PyTorch's flows from a launch say what the correlation does. */
static void add_flow(struct import *import, struct item item, char phase)
{
    const struct chrome_event *event = &import->event;
    struct flow_begin_event flow = {hash_bytes(built(&event->id).bytes, event->id.count) >> 1};
    if (is_word(&event->category, "ac2g") || is_word(&event->category, "async_cpu_to_gpu"))
        return;
    if (phase != 's')
        add_point(import, item, EVENT_FLOW_END, &flow);
    if (phase != 'f')
        add_point(import, item, EVENT_FLOW_BEGIN, &flow);
}

static void take_name(struct import *import)
{
    struct items *items = &import->items;
    bool is_thread = is_word(&import->event.name, "thread_name");
    if (!is_thread && !is_word(&import->event.name, "process_name"))
        return;
    uint32_t place = thread_of(import);
    struct foreign_thread *thread = &items->threads.items[place];
    *(is_thread ? &thread->name : &items->processes.items[thread->process].name) =
        map_number(&items->texts, built(&chrome_arg(&import->event, "name")->text));
}

static bool is_time(long double microseconds)
{
    return fabsl(microseconds) < 0x1p61 / 1000;
}

static void take_event(struct import *import)
{
    struct items *items = &import->items;
    const struct chrome_event *event = &import->event;
    char phase = built(&event->phase).bytes[0];
    import->events += phase != '\0';
    if (phase == 'M') {
        take_name(import);
        return;
    }
    bool lacks_duration = phase == 'X' && !(is_time(event->dur) && event->dur >= 0);
    if (!phase || !strchr("XBEbeSFniIRCstf", phase) || !is_time(event->ts) || lacks_duration) {
        items->skipped++;
        return;
    }
    struct item item = {llroundl(event->ts * 1000), NEVER, .payload = items->payloads.count,
                        .thread = thread_of(import),
                        .name = map_number(&items->texts, built(&event->name))};
    items->first_time = MIN(items->first_time, item.start);
    if (phase == 'X')
        item.end = item.start + llroundl(event->dur * 1000);
    else if (phase == 'B')
        *vector_push(&items->threads.items[item.thread].open) = items->list.count;
    if (phase == 'X' || phase == 'B')
        add_slice(import, item);
    else if (phase == 'E')
        close_last(items, &items->threads.items[item.thread], item.start);
    else if (strchr("beSF", phase))
        follow_async(import, item, phase == 'b' || phase == 'S');
    else if (strchr("stf", phase))
        add_flow(import, item, phase);
    else if (phase == 'C')
        add_counters(import, item);
    else
        add_point(import, item, EVENT_INSTANT, NULL);
}

/* The format lets a list lack its bracket, but an event that is half there was cut. */
static void read_events(struct import *import)
{
    struct scanner *scanner = &import->scanner;
    scanner_items (scanner) {
        if (!scanner_take(scanner, '{'))
            scanner_expected(scanner, "an event in braces");
        chrome_event_read(scanner, &import->event);
        import->items.is_cut = scanner->is_cut;
        if (!scanner->is_cut)
            take_event(import);
    }
}

static void read_devices(struct import *import)
{
    struct scanner *scanner = &import->scanner;
    scanner_items (scanner) {
        if (!scanner_take(scanner, '{')) {
            scanner_value(scanner);
            continue;
        }
        chrome_event_read(scanner, &import->event);
        if (!import->items.device_name)
            import->items.device_name =
                map_number(&import->items.texts, built(&import->event.name));
    }
}

static void read_object(struct import *import)
{
    struct scanner *scanner = &import->scanner;
    scanner_members (scanner) {
        if (is_word(&scanner->text, "traceEvents") && scanner_take(scanner, '[')) {
            read_events(import);
        } else if (is_word(&scanner->text, "deviceProperties") && scanner_take(scanner, '[')) {
            read_devices(import);
        } else {
            bool is_base = is_word(&scanner->text, "baseTimeNanoseconds");
            long double number = scanner_value(scanner).number;
            if (is_base && number > 0 && number < 0x1p62)
                import->items.base_ns = (int64_t)number;
        }
    }
    import->items.is_cut = scanner->is_cut;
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

struct text import_chrome(struct source source, struct text start, const char *path)
{
    struct import *import = NEW(struct import);
    struct scanner *scanner = &import->scanner;
    *scanner = (struct scanner){is_gzip(start) ? source_inflated(source, path) : source, path,
                                is_gzip(start)};
    map_number(&import->items.texts, text_of(""));
    import->items.first_time = NEVER;
    for (const char *mark = BYTE_ORDER_MARK; *mark && scanner_take(scanner, *mark);)
        mark++;
    if (scanner_take(scanner, '['))
        read_events(import);
    else if (scanner_take(scanner, '{'))
        read_object(import);
    else
        fail("%s is not a Sonde trace: it %s", path,
             scanner->is_compressed ? "is compressed with gzip, and holds no JSON"
                                    : "does not begin as one");
    if (import->events == 0)
        fail("%s is not a Sonde trace: it is JSON, but has none of Chrome's trace events", path);
    if (scanner_peek(scanner) != END_OF_INPUT)
        scanner_expected(scanner, "the end of the file");
    return items_as_trace(&import->items);
}
