/* Items to events and definitions. */
#include "tool/trace/import/conversion.h"

#include <stdio.h>

#include "core/format/device.h"
#include "core/format/file.h"
#include "core/format/payload.h"
#include "tool/trace/import/operands.h"

/* Times that seem to be since 1970 are taken to be. */
static const int64_t YEAR_2001_NS = 1000000000000000000;

enum {
    RECENT_DEFINITIONS = 1024
};

struct conversion {
    struct items *items;
    struct writer *writer;
    struct producer *output;
    uint8_t payload[EVENT_MAX_PAYLOAD];
    string_builder counter_name;
    int64_t origin;
    uint32_t threads;
    struct item first_in_lane; /* if there are any */
    struct map definitions;    /* by process */
    VECTOR(uint32_t) ids;      /* of each definition */
    VECTOR(uint32_t) counts;   /* of ids, by process; 0 until the process is written */
    VECTOR(int64_t) ends;      /* of the open slices */
    VECTOR(uint32_t) told_in;  /* by definition: the last of `threads` that was told its shapes */
    struct shaped_op shaped;
    struct recent_definition {
        uint32_t key[4];
        uint32_t number;
    } recent[RECENT_DEFINITIONS][2]; /* by name, and whether it is a node */
};

static int keep_bytes(void *context, const void *bytes, size_t size)
{
    struct producer *output = ((struct conversion *)context)->output;
    producer_may_send(output);
    append(producer_batch(output), (struct text){bytes, size});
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
    struct encoder encoder = {conversion->payload, sizeof conversion->payload};
    payload_encode(&encoder, kind, fields);
    return (struct text){(char *)conversion->payload, MIN(encoder.size, encoder.capacity)};
}

static uint32_t process_of(const struct conversion *conversion, const struct item *item)
{
    return conversion->items->threads.items[item->thread].process + 1;
}

static uint32_t define(struct conversion *conversion, uint32_t process, enum event_kind kind,
                       const void *fields)
{
    uint32_t id = conversion->counts.items[process];
    if (id == MAX_DEFINITION_ID) {
        conversion->items->omissions.unnamed++;
        return id;
    }
    conversion->counts.items[process]++;
    writer_define(conversion->writer, process, tag_of(kind, id), encoded(conversion, kind, fields));
    return id;
}

/* "NAME SERIES" for a counter that has several. */
static uint32_t name_of(struct conversion *conversion, const struct item *item)
{
    struct items *items = conversion->items;
    if (item->kind != EVENT_COUNTER || !items->counters.items[item->name].has_several)
        return item->name;
    string_builder *name = &conversion->counter_name;
    name->count = 0;
    append(name, text_of(text_at(conversion, item->name).bytes));
    append(name, text_of(" "));
    append(name, text_of(text_at(conversion, item->op).bytes));
    return map_number(&items->texts, built(name));
}

static uint32_t id_for(struct conversion *conversion, const struct item *item, bool is_node)
{
    uint32_t key[] = {process_of(conversion, item), name_of(conversion, item),
                      is_node ? item->op + 1 : 0, is_node ? item->backend : 0};
    struct recent_definition *recent = &conversion->recent[key[1] % RECENT_DEFINITIONS][is_node];
    if (recent->key[0] != key[0] || recent->key[1] != key[1] || recent->key[2] != key[2] ||
        recent->key[3] != key[3]) {
        *recent = (struct recent_definition){{key[0], key[1], key[2], key[3]}};
        recent->number = map_number_of(&conversion->definitions, recent->key);
    }
    uint32_t *id = vector_at(&conversion->ids, recent->number);
    if (*id)
        return *id;
    struct text name = text_at(conversion, key[1]);
    struct node_event node = {name, text_at(conversion, item->op), UNKNOWN,
                              .backend = text_at(conversion, item->backend)};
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

/* An op is a node of its own for each set of shapes, so a thread needs to be told those just once.
 */
static uint32_t shaped_node_for(struct conversion *conversion, const struct item *item)
{
    /* Longer than the other definitions'. */
    uint64_t key[] = {process_of(conversion, item), item->op, item->operands, 0};
    uint32_t number = map_number_of(&conversion->definitions, key);
    uint32_t *id = vector_at(&conversion->ids, number);
    uint32_t *told_in = vector_at(&conversion->told_in, number);
    if (*told_in == conversion->threads)
        return *id;
    *told_in = conversion->threads;
    struct shaped_op *shaped = &conversion->shaped;
    struct text op = text_at(conversion, item->op);
    shaped_op_make(shaped, op, conversion->items->operands.keys.items[item->operands - 1].bytes);
    struct node_event node = {
        built(&shaped->name),         op,         UNKNOWN, built(&shaped->weight),
        text_of(shaped->weight_type), text_of("")};
    *id = *id ? *id : define(conversion, process_of(conversion, item), EVENT_NODE, &node);
    add(conversion, item->start, tag_of(EVENT_SHAPE, *id),
        encoded(conversion, EVENT_SHAPE, &shaped->shape));
    return *id;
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
    for (; conversion->ends.count > 0; conversion->ends.count--) {
        int64_t end = conversion->ends.items[conversion->ends.count - 1];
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
    const struct items *items = conversion->items;
    struct text runtime = text_of(items->producer);
    int64_t device = map_find(&items->device_ids, (struct text){(char *)&agent, sizeof agent});
    define(
        conversion, process, EVENT_RUNTIME,
        &(struct runtime_event){runtime, .fidelity = text_of(fidelities[FIDELITY_LIMIT - 1].name)});
    define(conversion, process, EVENT_AGENT,
           &(struct agent_event){
               runtime, agent, text_of("gpu"),
               text_at(conversion, device < 0 ? 0 : items->device_names.items[device])});
}

static void write_item(struct conversion *conversion, const struct item *item, struct text payload)
{
    struct items *items = conversion->items;
    close_until(conversion, item->start);
    if (item->type == ITEM_DEVICE)
        introduce_device(conversion, process_of(conversion, item), item->backend);
    bool is_node = item->type == ITEM_OP;
    bool has_shapes = is_node && item->operands;
    uint32_t id =
        has_shapes ? shaped_node_for(conversion, item) : id_for(conversion, item, is_node);
    if (item->type >= ITEM_POINT) {
        add(conversion, item->start, tag_of(item->kind, id), payload);
        return;
    }
    /* Before the call begins, so that the kernel belongs to the span around it. */
    if (item->type == ITEM_LAUNCH && item->correlation) {
        struct enqueue_event enqueue = {text_of(items->producer), item->correlation, 0, 0, UNKNOWN};
        add(conversion, item->start, tag_of(EVENT_ENQUEUE, id),
            encoded(conversion, EVENT_ENQUEUE, &enqueue));
    }
    items->omissions.arguments += is_node ? item_arg_count(item, payload.bytes) : 0;
    /* The two lists were counted among those that a span cannot keep. */
    items->omissions.arguments -= has_shapes ? MIN(items->omissions.arguments, 2) : 0;
    add(conversion, item->start, tag_of(is_node ? EVENT_NODE_BEGIN : EVENT_BEGIN, id),
        is_node ? text_of("") : payload);
    *vector_push(&conversion->ends) = item->end;
}

static void end_lane(struct conversion *conversion)
{
    if (conversion->threads == 0)
        return;
    close_until(conversion, NEVER);
    writer_add(conversion->writer, EVENT_THREAD_END, 0, text_of(""));
    conversion->ends.count = 0;
}

void conversion_add(struct conversion *conversion, const struct item *item, const char *payload)
{
    struct item *first = &conversion->first_in_lane;
    if (conversion->threads == 0 || item->thread != first->thread || item->lane != first->lane) {
        end_lane(conversion);
        select_thread(conversion, item);
        *first = *item;
    }
    write_item(conversion, item, (struct text){payload, item->payload_size});
}

static void introduce(struct conversion *conversion)
{
    const struct items *items = conversion->items;
    int64_t unix_ns = items->base_ns + conversion->origin;
    struct recording_event recording = {
        text_of(SONDE_VERSION), text_of(items->producer ? items->producer : "Chrome trace"),
        .unix_ns = unix_ns >= YEAR_2001_NS ? (uint64_t)unix_ns : 0, .cpus = UNKNOWN};
    writer_note(conversion->writer, 0, 0, EVENT_RECORDING, &recording);
}

struct conversion *conversion_begin(struct items *items, struct producer *output)
{
    struct conversion *conversion = NEW(struct conversion);
    conversion->items = items;
    conversion->output = output;
    conversion->origin = items->count ? items->first_time : 0;
    /* With no room for the header, the job would end before the writer could be freed. */
    vector_at(producer_batch(output), sizeof(struct file_header));
    producer_batch(output)->count = 0;
    conversion->writer =
        writer_new((struct writer_output){keep_bytes, NULL, one_nanosecond, conversion});
    if (!conversion->writer)
        fail("out of memory");
    defer(free_writer, conversion->writer);
    introduce(conversion);
    return conversion;
}

void conversion_finish(struct conversion *conversion)
{
    const struct items *items = conversion->items;
    end_lane(conversion);
    omissions_tell(&items->omissions, conversion->writer, items->count > 0,
                   items->producer != NULL);
    if (items->is_cut)
        writer_flush(conversion->writer);
    else
        writer_finish(conversion->writer);
}
