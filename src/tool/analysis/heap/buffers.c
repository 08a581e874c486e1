/* Follows each backend buffer from its making to its end. */
#include "tool/analysis/heap/buffers.h"

enum {
    MOST_LIVE = 1 << 14
};

/* Names. A use is told just after the buffer is made, and is 0 until then. */
struct buffer_class {
    uint32_t kind;
    uint32_t use;
};

struct buffer {
    uint64_t process;
    uint64_t address;
    uint64_t bytes;
    struct buffer_class class;
    bool is_counted;
};

struct group {
    struct buffer_class class;
    uint64_t count;
    uint64_t bytes;
    uint64_t live;
    uint64_t peak;
};

struct buffers {
    const struct analysis *analysis;
    VECTOR(struct buffer) live;
    struct map keys;
    VECTOR(struct group) groups;
};

static struct group *group_of(struct buffers *buffers, const struct buffer *buffer)
{
    struct group *group = vector_at(&buffers->groups, map_number_of(&buffers->keys, buffer->class));
    group->class = buffer->class;
    return group;
}

/* Before any buffer ends, by which time the others' uses are known. */
static void count_new(struct buffers *buffers)
{
    vector_each (buffer, &buffers->live) {
        if (buffer->is_counted)
            continue;
        struct group *group = group_of(buffers, buffer);
        buffer->is_counted = true;
        group->count++;
        group->bytes += buffer->bytes;
        group->live += buffer->bytes;
        group->peak = MAX(group->peak, group->live);
    }
}

static void on_kind(void *state, const struct track *track, const struct event *event)
{
    struct buffers *buffers = state;
    uint64_t address = event->fields->buffer_end.buffer; /* all three kinds begin with it */
    struct buffer *buffer = NULL;
    vector_each (known, &buffers->live) {
        if (known->address == address && known->process == track->process->id.number)
            buffer = known;
    }
    if (event->kind == EVENT_BUFFER && buffers->live.count < MOST_LIVE) {
        *vector_push(&buffers->live) = (struct buffer){
            track->process->id.number, address, event->fields->buffer.bytes, {event->subject}};
    } else if (buffer && event->kind == EVENT_BUFFER_USE && !buffer->is_counted) {
        buffer->class.use = event->subject;
    } else if (buffer && event->kind == EVENT_BUFFER_END) {
        count_new(buffers);
        group_of(buffers, buffer)->live -= buffer->bytes;
        *buffer = buffers->live.items[--buffers->live.count];
    }
}

struct buffers *buffers_begin(const struct analysis *analysis)
{
    static const enum event_kind kinds[] = {EVENT_BUFFER, EVENT_BUFFER_USE, EVENT_BUFFER_END, 0};
    struct buffers *buffers = NEW(struct buffers);
    buffers->analysis = analysis;
    trace_observe(analysis->trace, (struct observer){buffers, .on_kind = on_kind, .kinds = kinds});
    return buffers;
}

void buffers_table(struct buffers *buffers)
{
    static const struct table_column columns[] = {
        {"use", "use"},
        {"kind", "kind"},
        {"count", "buffers", UNIT_COUNT},
        {"allocated_bytes", "in all", UNIT_BYTES},
        {"peak_bytes", "peak", UNIT_BYTES},
        {"live_bytes", "at exit", UNIT_BYTES},
        {0},
    };
    const struct trace *trace = buffers->analysis->trace;
    struct table *table = result_table(buffers->analysis->result, "buffers",
                                       "ggml's buffers, over the whole run", columns);
    count_new(buffers);
    vector_each (group, &buffers->groups)
        table_add(
            table,
            text_value(group->class.use ? trace_name(trace, group->class.use) : text_of("other")),
            text_value(trace_name(trace, group->class.kind)), uint_value(group->count),
            uint_value(group->bytes), uint_value(group->peak),
            value_if(trace_is_whole(trace), uint_value(group->live)));
    table_sort(table, "peak_bytes");
}
