/* Turns one event into items, by its phase. */
#include "tool/trace/import/phases.h"

#include <math.h>

#include "core/format/payload.h"
#include "core/hash.h"
#include "core/quantity.h"

/* Threads and processes whose ids are words get numbers from here on. */
static const uint32_t MADE_UP_IDS = 1U << 29;

enum {
    MOST_THREADS = 1 << 15
};

/* Valid until the next one. */
#define key_of(import, ...) \
    joined(&(import)->key, (struct text[]){__VA_ARGS__}, COUNT_OF(((struct text[]){__VA_ARGS__})))

static struct text joined(string_builder *key, const struct text *parts, size_t count)
{
    key->count = 0;
    for (size_t i = 0; i < count; i++) {
        append(key, parts[i]);
        append(key, (struct text){"", 1});
    }
    return built(key);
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

/* Without a tid, it is the process's main thread. */
static uint32_t thread_of(struct import *import)
{
    struct items *items = &import->items;
    const struct chrome_event *event = &import->event;
    const string_builder *tid = event->tid.count ? &event->tid : &event->pid;
    uint32_t place =
        map_number(&import->thread_keys, key_of(import, built(&event->pid), built(tid)));
    if (place < items->threads.count)
        return place;
    if (place == MOST_THREADS)
        fail("%s has more than %d threads, which is the limit", import->path, MOST_THREADS);
    struct foreign_thread *thread = vector_push(&items->threads);
    thread->tid = id_of(items, tid, place, &thread->name);
    thread->process = map_number(&import->process_keys, built(&event->pid));
    if (thread->process == items->processes.count) {
        struct foreign_process *process = vector_push(&items->processes);
        process->pid = id_of(items, &event->pid, thread->process, &process->name);
    }
    return place;
}

/* An id holds within its category and scope, and across processes unless it is local. */
static struct text scoped_id(struct import *import, struct text family)
{
    const struct chrome_event *event = &import->event;
    return key_of(import, family, built(&event->category), built(&event->scope), built(&event->id),
                  text_of(event->has_local_id ? "local" : ""),
                  event->has_local_id ? built(&event->pid) : text_of(""));
}

static uint32_t text_number(struct items *items, char *formatted)
{
    uint32_t number = map_number(&items->texts, text_of(formatted));
    release(formatted);
    return number;
}

static void keep_args(struct import *import, struct item *item)
{
    sonde_arg args[EVENT_MAX_ARGS];
    size_t count = 0;
    for (size_t i = 0; i < import->event.arg_count && count < EVENT_MAX_ARGS; i++) {
        const struct chrome_arg *arg = &import->event.args.items[i];
        const char *name = built(&arg->key).bytes;
        bool is_whole = fabsl(arg->number) < 0x1p63 && arg->number == truncl(arg->number);
        if (arg->type == SCALAR_TEXT)
            args[count++] = sonde_text(name, built(&arg->text).bytes);
        else if (arg->type)
            args[count++] = is_whole ? sonde_int(name, (int64_t)arg->number)
                                     : sonde_real(name, (double)arg->number);
    }
    import->items.omissions.arguments += import->event.arg_count - count;
    if (count > 0)
        item_encode(&import->items, item, EVENT_BEGIN, &(struct begin_event){{args, count}});
}

static void add_item(struct import *import, struct item item)
{
    item.serial = (uint32_t)import->items.list.count;
    *vector_push(&import->items.list) = item;
}

/* Without `fields`, it has the event's arguments. */
static void add_point(struct import *import, struct item item, enum event_kind kind,
                      const void *fields)
{
    item.type = ITEM_POINT;
    item.kind = (uint8_t)kind;
    item.end = item.start;
    if (fields)
        item_encode(&import->items, &item, kind, fields);
    else
        keep_args(import, &item);
    add_item(import, item);
}

static void add_instant(struct import *import, struct item item, char phase)
{
    add_point(import, item, EVENT_INSTANT, NULL);
}

static void add_flow_ends(struct import *import, struct item item, struct text id, bool comes_in,
                          bool goes_out)
{
    struct flow_begin_event flow = {hash_bytes(id.bytes, id.size) >> 1};
    if (comes_in)
        add_point(import, item, EVENT_FLOW_END, &flow);
    if (goes_out)
        add_point(import, item, EVENT_FLOW_BEGIN, &flow);
}

static void add_flow(struct import *import, struct item item, char phase)
{
    item.correlation = flow_correlation(&import->event);
    import->items.omissions.arguments += import->event.arg_count;
    add_flow_ends(import, item, scoped_id(import, text_of("")), phase != 's', phase != 'f');
}

/* The slices that it joins have different names, and its two ends must have one. */
static void add_bound_flow(struct import *import, struct item item)
{
    const struct chrome_event *event = &import->event;
    item.name = map_number(&import->items.texts, text_of("flow"));
    add_flow_ends(import, item, built(&event->bind_id), event->flow_in > 0, event->flow_out > 0);
}

static void add_slice(struct import *import, struct item item, char phase)
{
    classify_slice(&import->items, &import->event, &item);
    if (item.type == ITEM_DEVICE)
        import->items.omissions.arguments += import->event.arg_count;
    else
        keep_args(import, &item);
    add_item(import, item);
}

static void add_edge(struct import *import, struct item item, char phase)
{
    struct items *items = &import->items;
    const struct chrome_event *event = &import->event;
    struct edge edge = {item.start,
                        items->list.count,
                        .serial = (uint32_t)items->edges.count,
                        .track = item.thread,
                        .name = item.name,
                        .is_async = !strchr("BE", phase),
                        .is_end = strchr("EeF", phase) != NULL};
    if (edge.is_async) {
        struct text family = text_of(strchr("SF", phase) ? "old" : "nestable");
        edge.track = map_number(&import->async_keys, scoped_id(import, family));
        item.type = ITEM_ASYNC;
    }
    if (phase == 'B')
        add_slice(import, item, phase);
    else
        keep_args(import, &item);
    if (edge.is_async && !edge.is_end)
        add_item(import, item);
    edge.payload = item.payload;
    edge.payload_size = item.payload_size;
    /* As `sonde export` writes it. */
    edge.is_unfinished = event->arg_count == 1 && chrome_count(event, "unfinished") == 1;
    *vector_push(&items->edges) = edge;
}

static void add_counters(struct import *import, struct item item, char phase)
{
    struct items *items = &import->items;
    const struct chrome_event *event = &import->event;
    if (event->id.count > 0)
        item.name =
            text_number(items, format("%s[%s]", built(&event->name).bytes, event->id.items));
    items->omissions.events[SKIP_NO_VALUE] += event->arg_count == 0;
    for (size_t i = 0; i < event->arg_count; i++) {
        const struct chrome_arg *arg = &event->args.items[i];
        item.op = map_number(&items->texts, built(&arg->key));
        if (arg->type == SCALAR_NUMBER || !isnan(arg->number))
            add_point(import, item, EVENT_COUNTER, &(struct counter_event){(double)arg->number});
        else
            items->omissions.events[SKIP_NO_VALUE]++;
    }
}

/* One event need not have all series, so only the whole file tells whether there are several. */
void import_name_counters(struct items *items)
{
    struct counter {
        uint32_t first_series; /* + 1 */
        bool has_several;
    } *counters = allocate(items->texts.keys.count, sizeof *counters);
    vector_each (item, &items->list) {
        struct counter *counter = &counters[item->name];
        if (item->kind != EVENT_COUNTER)
            continue;
        counter->first_series = counter->first_series ? counter->first_series : item->op + 1;
        counter->has_several |= counter->first_series != item->op + 1;
    }
    vector_each (item, &items->list) {
        const struct text *texts = items->texts.keys.items;
        if (item->kind == EVENT_COUNTER && counters[item->name].has_several)
            item->name =
                text_number(items, format("%s %s", texts[item->name].bytes, texts[item->op].bytes));
    }
    release(counters);
}

static void take_metadata(struct import *import)
{
    struct items *items = &import->items;
    struct text name = built(&chrome_arg(&import->event, "name")->text);
    bool is_thread = is_word(&import->event.name, "thread_name");
    if (name.size == 0 || (!is_thread && !is_word(&import->event.name, "process_name"))) {
        items->omissions.arguments += import->event.arg_count;
        return;
    }
    uint32_t place = thread_of(import);
    struct foreign_thread *thread = &items->threads.items[place];
    *(is_thread ? &thread->name : &items->processes.items[thread->process].name) =
        map_number(&items->texts, name);
}

static const struct phase_rule {
    const char *letters;
    void (*add)(struct import *import, struct item item, char phase); /* NULL to leave it out */
    bool needs_id;
    enum skip_reason reason;
} rules[] = {
    {"X", add_slice},
    {"BE", add_edge},
    {"beSF", add_edge, true},
    {"iIRnTp", add_instant},
    {"C", add_counters},
    {"stf", add_flow, true},
    {"P", .reason = SKIP_SAMPLE},
    {"NOD()", .reason = SKIP_OBJECT},
    {"vV", .reason = SKIP_MEMORY_DUMP},
    {NULL, .reason = SKIP_OTHER_PHASE},
};

static bool is_time(long double microseconds)
{
    return fabsl(microseconds) < 0x1p61 / 1000;
}

/* A duration of -1 is that of a slice that did not end. */
static enum skip_reason reason_to_skip(const struct chrome_event *event,
                                       const struct phase_rule *rule, char phase)
{
    if (!rule->add)
        return rule->reason;
    if (!is_time(event->ts))
        return SKIP_NO_TIME;
    if (phase == 'X' && !(is_time(event->dur) && (event->dur >= 0 || event->dur == -1)))
        return SKIP_NO_DURATION;
    return rule->needs_id && event->id.count == 0 ? SKIP_NO_ID : SKIP_REASON_LIMIT;
}

void import_event(struct import *import)
{
    struct items *items = &import->items;
    const struct chrome_event *event = &import->event;
    char phase = built(&event->phase).bytes[0];
    if (phase == 'M') {
        take_metadata(import);
        return;
    }
    const struct phase_rule *rule = rules;
    while (rule->letters && !(phase && strchr(rule->letters, phase)))
        rule++;
    enum skip_reason reason = reason_to_skip(event, rule, phase);
    if (reason != SKIP_REASON_LIMIT) {
        items->omissions.events[reason]++;
        return;
    }
    struct item item = {llroundl(event->ts * 1000), NEVER, .thread = thread_of(import),
                        .name = map_number(&items->texts, built(&event->name))};
    items->first_time = MIN(items->first_time, item.start);
    /* Rounded as a sum, so that slices that end together still do. */
    if (phase == 'X' && event->dur >= 0)
        item.end = llroundl((event->ts + event->dur) * 1000);
    uint64_t shortened = items->omissions.shortened;
    rule->add(import, item, phase);
    if (event->name.count > EVENT_MAX_TEXT)
        items->omissions.shortened = shortened + 1;
    if (event->bind_id.count > 0)
        add_bound_flow(import, item);
}
