/* Turns one event into items, by its phase. */
#include "tool/trace/import/phases.h"

#include <inttypes.h>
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
    size_t size = count;
    for (size_t i = 0; i < count; i++)
        size += parts[i].size;
    vector_at(key, size);
    char *out = key->items;
    for (size_t i = 0; i < count; i++) {
        out = mempcpy(out, parts[i].bytes, parts[i].size);
        *out++ = '\0';
    }
    return (struct text){key->items, size};
}

/* An id that is no number is a name too. */
static uint32_t id_of(struct items *items, struct text word, size_t place, uint32_t *name)
{
    const char *at = word.bytes;
    int64_t id = take_number(&at);
    if (id >= 0 && id <= INT32_MAX && !*at)
        return (uint32_t)id;
    *name = map_number(&items->texts, word);
    return MADE_UP_IDS + (uint32_t)place;
}

/* Without a tid, it is the process's main thread. */
static uint32_t look_up_thread(struct import *import)
{
    struct items *items = &import->items;
    const struct chrome_event *event = &import->event;
    struct text tid = event->tid.size ? event->tid : event->pid;
    uint32_t place = map_number(&import->thread_keys, key_of(import, event->pid, tid));
    if (place < items->threads.count)
        return place;
    if (place == MOST_THREADS)
        fail("%s has more than %d threads, which is the limit", import->path, MOST_THREADS);
    struct foreign_thread *thread = vector_push(&items->threads);
    thread->tid = id_of(items, tid, place, &thread->name);
    thread->process = map_number(&import->process_keys, event->pid);
    if (thread->process == items->processes.count) {
        struct foreign_process *process = vector_push(&items->processes);
        process->pid = id_of(items, event->pid, thread->process, &process->name);
    }
    return place;
}

/* A word of up to seven bytes as a number, which is not 0. Else 0. */
static inline uint64_t short_word(struct text word)
{
    if (word.size >= sizeof(uint64_t))
        return 0;
    uint64_t number = 1;
    for (size_t i = 0; i < word.size; i++)
        number = number << 8 | (uint8_t)word.bytes[i];
    return number;
}

static uint32_t thread_of(struct import *import)
{
    uint64_t pid = short_word(import->event.pid);
    uint64_t tid = short_word(import->event.tid);
    if (!pid || !tid)
        return look_up_thread(import);
    struct recent_thread *recent =
        &import->recent_threads[(pid * 31 + tid) * 0x9E3779B97F4A7C15 >> (64 - RECENT_THREAD_BITS)];
    if (recent->pid != pid || recent->tid != tid)
        *recent = (struct recent_thread){pid, tid, look_up_thread(import)};
    return recent->place;
}

/* An id holds within its category and scope, and across processes unless it is local. */
static struct text scoped_id(struct import *import, struct text family)
{
    const struct chrome_event *event = &import->event;
    return key_of(import, family, event->category, event->scope, event->id,
                  text_of(event->has_local_id ? "local" : ""),
                  event->has_local_id ? event->pid : text_of(""));
}

static uint32_t text_number(struct items *items, char *formatted)
{
    uint32_t number = map_number(&items->texts, text_of(formatted));
    release(formatted);
    return number;
}

static sonde_arg number_arg(const char *name, const struct number *number)
{
    if (number->decimals == 0)
        return sonde_int(name, number->digits);
    long double value = number_value(number);
    int64_t whole = fabsl(value) < 0x1p63 ? llrintl(value) : 0;
    return (long double)whole == value ? sonde_int(name, whole) : sonde_real(name, (double)value);
}

static void keep_args(struct import *import, struct item *item)
{
    sonde_arg args[EVENT_MAX_ARGS];
    size_t count = 0;
    for (size_t i = 0; i < import->event.arg_count && count < EVENT_MAX_ARGS; i++) {
        const struct chrome_arg *arg = &import->event.args.items[i];
        const char *name = arg->key.bytes;
        if (arg->type == SCALAR_TEXT)
            args[count++] = sonde_text(name, arg->text.bytes);
        else if (arg->type)
            args[count++] = number_arg(name, &arg->number);
    }
    import->items.omissions.arguments += import->event.arg_count - count;
    if (count > 0)
        item_encode(&import->items, item, EVENT_BEGIN, &(struct begin_event){{args, count}});
}

static uint32_t next_serial(struct import *import)
{
    if (import->items.count == UINT32_MAX)
        fail("%s has more than %" PRIu32 " events, which is the limit", import->path, UINT32_MAX);
    return import->items.count++;
}

static void add_item(struct import *import, struct item *item)
{
    item->serial = next_serial(import);
    items_add(&import->items, item, import->items.payload);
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
    add_item(import, &item);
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
    add_flow_ends(import, item, event->bind_id, number_value(&event->flow_in) > 0,
                  number_value(&event->flow_out) > 0);
}

static void describe_slice(struct import *import, struct item *item)
{
    classify_slice(&import->items, &import->event, item);
    if (item->type == ITEM_DEVICE)
        import->items.omissions.arguments += import->event.arg_count;
    else
        keep_args(import, item);
}

static void add_slice(struct import *import, struct item item, char phase)
{
    describe_slice(import, &item);
    add_item(import, &item);
}

static void add_edge(struct import *import, struct item item, char phase)
{
    const struct chrome_event *event = &import->event;
    uint32_t name = item.name;
    if (phase != 'B' && phase != 'E') {
        struct text id = scoped_id(import, text_of(strchr("SF", phase) ? "old" : "nestable"));
        item.async_id = hash_bytes(id.bytes, id.size);
        item.type = ITEM_ASYNC;
    }
    if (phase == 'B')
        describe_slice(import, &item);
    else
        keep_args(import, &item);
    if (phase == 'B' || phase == 'b' || phase == 'S')
        item.serial = next_serial(import);
    else if (event->arg_count == 1 && chrome_count(event, "unfinished") == 1)
        item.edge = EDGE_UNFINISHED; /* as `sonde export` writes it */
    else
        item.edge = EDGE_END;
    item.edge_name = name;
    sorter_add(import->items.edges, &item, import->items.payload);
}

/* One event need not have all series, so only the whole file tells whether there are several. */
static void add_counter(struct import *import, struct item item, double value)
{
    struct foreign_counter *counter = vector_at(&import->items.counters, item.name);
    counter->first_series = counter->first_series ? counter->first_series : item.op + 1;
    counter->has_several |= counter->first_series != item.op + 1;
    add_point(import, item, EVENT_COUNTER, &(struct counter_event){value});
}

static void add_counters(struct import *import, struct item item, char phase)
{
    struct items *items = &import->items;
    const struct chrome_event *event = &import->event;
    if (event->id.size > 0)
        item.name = text_number(items, format("%s[%s]", event->name.bytes, event->id.bytes));
    items->omissions.events[SKIP_NO_VALUE] += event->arg_count == 0;
    for (size_t i = 0; i < event->arg_count; i++) {
        const struct chrome_arg *arg = &event->args.items[i];
        item.op = map_number(&items->texts, arg->key);
        double value = (double)number_value(&arg->number);
        if (arg->type == SCALAR_NUMBER || !isnan(value))
            add_counter(import, item, value);
        else
            items->omissions.events[SKIP_NO_VALUE]++;
    }
}

static void take_metadata(struct import *import)
{
    struct items *items = &import->items;
    struct text name = chrome_arg(&import->event, "name")->text;
    bool is_thread = is_word(import->event.name, "thread_name");
    if (name.size == 0 || (!is_thread && !is_word(import->event.name, "process_name"))) {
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

static const int64_t TIME_LIMIT_NS = 1LL << 61;

/* Returns false unless it is a time that has no more than three decimals, as nearly all have. */
static inline bool as_whole_ns(const struct number *microseconds, int64_t *ns)
{
    static const int64_t scales[] = {1000, 100, 10, 1};
    return (size_t)microseconds->decimals < COUNT_OF(scales) &&
           !__builtin_mul_overflow(microseconds->digits, scales[microseconds->decimals], ns) &&
           *ns > -TIME_LIMIT_NS && *ns < TIME_LIMIT_NS;
}

static bool is_time(long double microseconds)
{
    return fabsl(microseconds) < (double)TIME_LIMIT_NS / 1000;
}

/* Returns why the times will not do, or SKIP_REASON_LIMIT. A duration of -1 is that of a slice that
 * did not end. */
static enum skip_reason set_times(struct item *item, const struct chrome_event *event, char phase)
{
    int64_t length = 0;
    if (as_whole_ns(&event->ts, &item->start) &&
        (phase != 'X' || (as_whole_ns(&event->dur, &length) && length >= 0))) {
        item->end = phase == 'X' ? item->start + length : NEVER;
        return SKIP_REASON_LIMIT;
    }
    long double start = number_value(&event->ts);
    long double duration = phase == 'X' ? number_value(&event->dur) : -1;
    if (!is_time(start))
        return SKIP_NO_TIME;
    if (!is_time(duration) || (duration < 0 && duration != -1))
        return SKIP_NO_DURATION;
    item->start = llroundl(start * 1000);
    /* Rounded as a sum, so that slices that end together still do. */
    item->end = duration >= 0 ? llroundl((start + duration) * 1000) : NEVER;
    return SKIP_REASON_LIMIT;
}

static const struct phase_rule *rule_for(struct import *import, char phase)
{
    const struct phase_rule **known = &import->rules[(uint8_t)phase];
    for (const struct phase_rule *rule = rules; !*known; rule++)
        *known = !rule->letters || (phase && strchr(rule->letters, phase)) ? rule : NULL;
    return *known;
}

void import_event(struct import *import)
{
    struct items *items = &import->items;
    const struct chrome_event *event = &import->event;
    char phase = event->phase.bytes[0];
    if (phase == 'M') {
        take_metadata(import);
        return;
    }
    const struct phase_rule *rule = rule_for(import, phase);
    struct item item = {0};
    if (!rule->add) {
        items->omissions.events[rule->reason]++;
        return;
    }
    enum skip_reason reason = set_times(&item, event, phase);
    if (reason == SKIP_REASON_LIMIT && rule->needs_id && event->id.size == 0)
        reason = SKIP_NO_ID;
    if (reason != SKIP_REASON_LIMIT) {
        items->omissions.events[reason]++;
        return;
    }
    item.thread = (uint16_t)thread_of(import);
    item.name = map_number(&items->texts, event->name);
    items->first_time = MIN(items->first_time, item.start);
    uint64_t shortened = items->omissions.shortened;
    rule->add(import, item, phase);
    if (event->name.size > EVENT_MAX_TEXT)
        items->omissions.shortened = shortened + 1;
    if (event->bind_id.size > 0)
        add_bound_flow(import, item);
}
