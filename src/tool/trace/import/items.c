/* Writes imported items as a trace: each thread's in order, and nested. */
#include "tool/trace/import/items.h"

#include <stdio.h>

#include "core/format/device.h"
#include "core/format/file.h"
#include "core/format/writer.h"
#include "tool/base/units.h"

/* Slices that overlap without nesting go to a twin of their thread. Past so many, they are cut. */
enum {
    MOST_TWINS = 64
};

/* Times that seem to be since 1970 are taken to be. */
static const int64_t YEAR_2001_NS = 1000000000000000000;

struct conversion {
    struct items *items;
    struct writer *writer;
    string_builder bytes;
    string_builder payload;
    int64_t origin;
    uint32_t threads;
    struct map definitions;  /* by process */
    VECTOR(uint32_t) ids;    /* of each definition */
    VECTOR(uint32_t) counts; /* of ids, by process; 0 until the process is written */
    struct map correlations; /* of the work on devices */
    VECTOR(struct item) open;
};

static int keep_bytes(void *context, const void *bytes, size_t size)
{
    append(&((struct conversion *)context)->bytes, (struct text){bytes, size});
    return 0;
}

static uint64_t one_nanosecond(void *context)
{
    return 1ULL << 32;
}

static void free_writer(void *writer)
{
    writer_free(writer);
}

static struct text text_at(const struct conversion *conversion, uint32_t number)
{
    return conversion->items->texts.keys.items[number];
}

static struct text encoded(struct conversion *conversion, enum event_kind kind, const void *fields)
{
    conversion->payload.count = 0;
    items_encode(&conversion->payload, kind, fields);
    return built(&conversion->payload);
}

static uint32_t process_of(const struct conversion *conversion, const struct item *item)
{
    return conversion->items->threads.items[item->thread].process + 1;
}

static uint32_t define(struct conversion *conversion, uint32_t process, enum event_kind kind,
                       const void *fields)
{
    uint32_t id = MIN(conversion->counts.items[process], EVENT_ID_LIMIT - 1);
    conversion->counts.items[process]++;
    writer_define(conversion->writer, process, tag_of(kind, id), encoded(conversion, kind, fields));
    return id;
}

static uint32_t id_for(struct conversion *conversion, const struct item *item, bool is_node)
{
    uint32_t key[] = {process_of(conversion, item), item->name, is_node ? item->op + 1 : 0,
                      is_node ? item->backend : 0};
    uint32_t *id = vector_at(&conversion->ids, map_number_of(&conversion->definitions, key));
    struct text name = text_at(conversion, item->name);
    struct node_event node = {name, text_at(conversion, item->op), UNKNOWN,
                              .backend = text_at(conversion, item->backend)};
    if (!*id)
        *id = is_node ? define(conversion, key[0], EVENT_NODE, &node)
                      : define(conversion, key[0], EVENT_NAME, &(struct name_event){name});
    return *id;
}

static void add(struct conversion *conversion, int64_t time, uint32_t tag, struct text payload)
{
    uint64_t ticks = (uint64_t)(time - conversion->origin);
    writer_add(conversion->writer, tag, ticks - MIN(writer_ticks(conversion->writer), ticks),
               payload);
}

static void select_thread(struct conversion *conversion, const struct item *item)
{
    const struct items *items = conversion->items;
    const struct foreign_thread *thread = &items->threads.items[item->thread];
    const struct foreign_process *process = &items->processes.items[thread->process];
    struct origin origin = {thread->process + 1, ++conversion->threads, thread->tid};
    if (!*vector_at(&conversion->counts, origin.process)) {
        conversion->counts.items[origin.process] = 1;
        writer_note(conversion->writer, origin.process, 0, EVENT_PROCESS,
                    &(struct process_event){process->pid, 0, text_at(conversion, process->name)});
    }
    if (thread->name)
        snprintf(origin.name, sizeof origin.name, "%s", text_at(conversion, thread->name).bytes);
    else
        snprintf(origin.name, sizeof origin.name, "thread %u", thread->tid);
    writer_select(conversion->writer, &origin, 0);
}

static void close_until(struct conversion *conversion, int64_t time)
{
    for (; conversion->open.count > 0; conversion->open.count--) {
        int64_t end = conversion->open.items[conversion->open.count - 1].end;
        if (end > time || end == NEVER)
            return;
        add(conversion, end, EVENT_END, text_of(""));
    }
}

static void introduce_device(struct conversion *conversion, uint32_t process, uint64_t agent)
{
    uint64_t key[] = {process, agent, 0}; /* longer than the other definitions' */
    if (map_holds_of(&conversion->definitions, key))
        return;
    map_number_of(&conversion->definitions, key);
    struct text runtime = text_of(conversion->items->producer);
    define(
        conversion, process, EVENT_RUNTIME,
        &(struct runtime_event){runtime, .fidelity = text_of(fidelities[FIDELITY_LIMIT - 1].name)});
    define(conversion, process, EVENT_AGENT,
           &(struct agent_event){runtime, agent, text_of("gpu"),
                                 text_at(conversion, conversion->items->device_name)});
}

/* Returns false for a slice that does not nest. */
static bool write_item(struct conversion *conversion, struct item item, bool may_defer)
{
    close_until(conversion, item.start);
    struct text payload = {built(&conversion->items->payloads).bytes + item.payload,
                           item.payload_size};
    if (item.type == ITEM_DEVICE)
        introduce_device(conversion, process_of(conversion, &item), item.backend);
    if (item.type >= ITEM_POINT) {
        add(conversion, item.start, tag_of(item.kind, id_for(conversion, &item, false)), payload);
        return true;
    }
    struct item outer = conversion->open.count ? conversion->open.items[conversion->open.count - 1]
                                               : (struct item){.end = NEVER};
    if (item.end > outer.end && may_defer)
        return false;
    item.end = MIN(item.end, outer.end);
    bool is_node = item.type == ITEM_OP && outer.type != ITEM_OP;
    uint32_t id = id_for(conversion, &item, is_node);
    /* Before the call begins, so that the kernel belongs to the span around it. */
    if (item.type == ITEM_LAUNCH && map_holds_of(&conversion->correlations, item.number)) {
        struct enqueue_event enqueue = {text_of(conversion->items->producer), item.number, 0, 0,
                                        UNKNOWN};
        add(conversion, item.start, tag_of(EVENT_ENQUEUE, id),
            encoded(conversion, EVENT_ENQUEUE, &enqueue));
    }
    add(conversion, item.start, tag_of(is_node ? EVENT_NODE_BEGIN : EVENT_BEGIN, id),
        is_node ? text_of("") : payload);
    item.type = outer.type == ITEM_OP ? ITEM_OP : item.type; /* for those inside it */
    *vector_push(&conversion->open) = item;
    return true;
}

static void write_thread(struct conversion *conversion, struct item *items, size_t count)
{
    for (int twin = 1; count > 0; twin++) {
        select_thread(conversion, items);
        size_t deferred = 0;
        for (size_t i = 0; i < count; i++) {
            if (write_item(conversion, items[i], twin < MOST_TWINS))
                continue;
            if (conversion->open.items[conversion->open.count - 1].type == ITEM_OP &&
                items[i].type == ITEM_OP)
                items[i].type = ITEM_SPAN;
            items[deferred++] = items[i];
        }
        close_until(conversion, NEVER);
        writer_add(conversion->writer, EVENT_THREAD_END, 0, text_of(""));
        conversion->open.count = 0;
        count = deferred;
    }
}

/* A longer slice is the outer one, and a point lies inside both. */
static int by_thread_and_time(const void *first, const void *second)
{
    const struct item *a = first;
    const struct item *b = second;
    int orders[] = {ORDER(a->thread, b->thread), ORDER(a->start, b->start), ORDER(b->end, a->end),
                    ORDER(a->serial, b->serial)};
    return first_order(orders, COUNT_OF(orders));
}

/* Work and its launch meet only within a process, so a queue joins that of its launches. */
static void move_queues(struct conversion *conversion)
{
    struct items *items = conversion->items;
    VECTOR(uint32_t) queues = {0};
    vector_each (item, &items->list) {
        if (item->type == ITEM_DEVICE && item->number)
            *vector_at(&queues, map_number_of(&conversion->correlations, item->number)) =
                item->thread;
    }
    vector_each (item, &items->list) {
        int64_t work = item->type != ITEM_LAUNCH
                           ? -1
                           : map_find(&conversion->correlations,
                                      (struct text){(char *)&item->number, sizeof item->number});
        if (work >= 0)
            items->threads.items[*vector_at(&queues, (size_t)work)].process =
                items->threads.items[item->thread].process;
    }
}

static void introduce(struct conversion *conversion)
{
    const struct items *items = conversion->items;
    int64_t unix_ns = items->base_ns + conversion->origin;
    struct recording_event recording = {
        text_of(SONDE_VERSION), text_of(items->producer ? items->producer : "Chrome trace"),
        .unix_ns = unix_ns >= YEAR_2001_NS ? (uint64_t)unix_ns : 0, .cpus = UNKNOWN};
    writer_note(conversion->writer, 0, 0, EVENT_RECORDING, &recording);
    if (items->skipped > 0)
        writer_note(
            conversion->writer, 0, 0, EVENT_NOTICE,
            &(struct notice_event){
                text_of("skipped-events"), false,
                text_of(format("The import left out %s.", show_plural(items->skipped, "event"))),
                text_of("They lack a time or a duration, end what never began, or are samples or "
                        "objects.")});
}

struct text items_as_trace(struct items *items)
{
    struct conversion *conversion = NEW(struct conversion);
    conversion->items = items;
    conversion->origin = items->list.count ? items->first_time : 0;
    /* With no room for the header, the job would end before the writer could be freed. */
    vector_at(&conversion->bytes, sizeof(struct file_header));
    conversion->bytes.count = 0;
    conversion->writer =
        writer_new((struct writer_output){keep_bytes, NULL, one_nanosecond, conversion});
    if (!conversion->writer)
        fail("out of memory");
    defer(free_writer, conversion->writer);
    introduce(conversion);
    move_queues(conversion);
    vector_sort(&items->list, by_thread_and_time);
    for (size_t first = 0, end = 0; first < items->list.count; first = end) {
        while (end < items->list.count &&
               items->list.items[end].thread == items->list.items[first].thread)
            end++;
        write_thread(conversion, items->list.items + first, end - first);
    }
    if (items->is_cut)
        writer_flush(conversion->writer);
    else
        writer_finish(conversion->writer);
    if (writer_error(conversion->writer))
        fail("out of memory");
    release(items->list.items);
    release(items->payloads.items);
    return built(&conversion->bytes);
}
