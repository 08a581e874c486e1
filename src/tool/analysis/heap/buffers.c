/* Follows each backend buffer from its making to its end. */
#include "tool/analysis/heap/buffers.h"

#include "tool/dialect/backends.h"

enum {
    MOST_LIVE = 1 << 14,
    MOST_DEVICES = 1 << 8
};

enum use {
    USE_WEIGHTS,
    USE_CACHE,
    USE_COMPUTE,
    USE_OTHER,
    USES
};

struct holding {
    uint64_t bytes[USES];
    uint64_t all;
};

struct device {
    struct holding live;
    struct holding peak;
    uint64_t total;      /* 0 if its backend does not say */
    uint64_t least_free; /* of what that said */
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
    uint32_t device; /* + 1 */
};

struct group {
    struct buffer_class class;
    uint64_t count;
    uint64_t bytes;
    uint64_t live;
    uint64_t left_behind; /* by processes that have ended, and so no longer live */
    uint64_t peak;
};

struct buffers {
    const struct analysis *analysis;
    VECTOR(struct buffer) live;
    struct map keys;
    VECTOR(struct group) groups;
    struct map device_names;
    VECTOR(struct device) devices;
};

static struct group *group_of(struct buffers *buffers, const struct buffer *buffer)
{
    struct group *group = vector_at(&buffers->groups, map_number_of(&buffers->keys, buffer->class));
    group->class = buffer->class;
    return group;
}

static enum use use_of(const struct buffers *buffers, const struct buffer *buffer)
{
    static const char *const names[USE_OTHER] = {"weights", "KV cache", "compute"};
    struct text name = trace_name(buffers->analysis->trace, buffer->class.use);
    enum use use = 0;
    while (use < USE_OTHER && !text_equal(name, text_of(names[use])))
        use++;
    return use;
}

/* `bytes` wraps around for a buffer that ends. */
static void hold(struct buffers *buffers, const struct buffer *buffer, uint64_t bytes)
{
    if (!buffer->device)
        return;
    struct device *device = &buffers->devices.items[buffer->device - 1];
    device->live.bytes[use_of(buffers, buffer)] += bytes;
    device->live.all += bytes;
    if (device->live.all > device->peak.all)
        device->peak = device->live;
}

/* Returns its number + 1, or 0 if the trace does not name it. */
static uint32_t meet_device(struct buffers *buffers, const struct buffer_event *told)
{
    if (told->device.size == 0 || (buffers->devices.count == MOST_DEVICES &&
                                   !map_holds(&buffers->device_names, told->device)))
        return 0;
    uint32_t number = map_number(&buffers->device_names, told->device);
    struct device *device = vector_at(&buffers->devices, number);
    if (told->device_total > 0 && told->device_free >= 0) {
        uint64_t free = (uint64_t)told->device_free;
        device->least_free = device->total ? MIN(device->least_free, free) : free;
        device->total = (uint64_t)told->device_total;
    }
    return number + 1;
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
        hold(buffers, buffer, buffer->bytes);
    }
}

static void end_buffer(struct buffers *buffers, struct buffer *buffer)
{
    count_new(buffers);
    group_of(buffers, buffer)->live -= buffer->bytes;
    hold(buffers, buffer, -buffer->bytes);
    *buffer = buffers->live.items[--buffers->live.count];
}

static void on_process_end(void *state, const struct track *track, const struct event *event)
{
    struct buffers *buffers = state;
    for (size_t i = buffers->live.count; i-- > 0;) {
        struct buffer *buffer = &buffers->live.items[i];
        if (buffer->process != track->process->id.number)
            continue;
        group_of(buffers, buffer)->left_behind += buffer->bytes;
        end_buffer(buffers, buffer);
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
        const struct buffer_event *told = &event->fields->buffer;
        *vector_push(&buffers->live) = (struct buffer){track->process->id.number,
                                                       address,
                                                       told->bytes,
                                                       {event->subject},
                                                       .device = meet_device(buffers, told)};
    } else if (buffer && event->kind == EVENT_BUFFER_USE && !buffer->is_counted) {
        buffer->class.use = event->subject;
    } else if (buffer && event->kind == EVENT_BUFFER_END) {
        end_buffer(buffers, buffer);
    }
}

struct buffers *buffers_begin(const struct analysis *analysis)
{
    static const enum event_kind kinds[] = {EVENT_BUFFER, EVENT_BUFFER_USE, EVENT_BUFFER_END, 0};
    static const enum event_kind ends[] = {EVENT_PROCESS_END, 0};
    struct buffers *buffers = NEW(struct buffers);
    buffers->analysis = analysis;
    trace_observe(analysis->trace, (struct observer){buffers, .on_kind = on_kind, .kinds = kinds});
    trace_observe(analysis->trace,
                  (struct observer){buffers, .on_kind = on_process_end, .kinds = ends});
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
            value_if(trace_is_whole(trace), uint_value(group->live + group->left_behind)));
    table_sort(table, "peak_bytes");
}

/* Where events were lost, a buffer may be missing from any sum. */
static size_t devices_known(struct buffers *buffers)
{
    const struct trace *trace = buffers->analysis->trace;
    count_new(buffers);
    bool has_gaps = trace->dropped + trace->overwritten + trace->pauses > 0 ||
                    trace_is_damaged(trace) || trace->file.unread_ns > 0 ||
                    trace->history.lost_parts > 0 || trace->history.is_excerpt ||
                    trace->history.runs > 1;
    return has_gaps ? 0 : buffers->devices.count;
}

/* A Vulkan driver without a budget always says that all is free. */
static int64_t free_on(const struct device *device)
{
    uint64_t unheld = device->total - MIN(device->peak.all, device->total);
    return device->total ? (int64_t)MIN(device->least_free, unheld) : UNKNOWN;
}

void buffers_by_device_table(struct buffers *buffers)
{
    static const struct table_column columns[] = {
        {"device", "device"},
        {"weight_bytes", "weights", UNIT_BYTES},
        {"cache_bytes", "KV cache", UNIT_BYTES},
        {"compute_bytes", "compute", UNIT_BYTES},
        {"other_bytes", "other", UNIT_BYTES, true},
        {"held_bytes"},
        {"outside_bytes", "not ggml's", UNIT_BYTES, true},
        {"free_bytes", "free", UNIT_BYTES},
        {"total_bytes", "size", UNIT_BYTES},
        {0},
    };
    struct table *table = result_table(buffers->analysis->result, "device_buffers",
                                       "memory, when ggml held the most", columns);
    size_t count = devices_known(buffers);
    for (size_t i = 0; i < count; i++) {
        const struct device *device = &buffers->devices.items[i];
        const struct holding *peak = &device->peak;
        uint64_t used = device->total - MIN(device->least_free, device->total);
        table_add(table, text_value(buffers->device_names.keys.items[i]),
                  uint_value(peak->bytes[USE_WEIGHTS]), uint_value(peak->bytes[USE_CACHE]),
                  uint_value(peak->bytes[USE_COMPUTE]), uint_value(peak->bytes[USE_OTHER]),
                  uint_value(peak->all), value_if(used >= peak->all, uint_value(used - peak->all)),
                  count_value(free_on(device)), value_if(device->total, uint_value(device->total)));
    }
    table_sort(table, "total_bytes");
}

int64_t buffers_free_on_devices(struct buffers *buffers)
{
    size_t count = devices_known(buffers);
    uint64_t free = 0;
    bool is_known = false;
    for (size_t i = 0; i < count; i++) {
        const struct device *device = &buffers->devices.items[i];
        free += (uint64_t)MAX(free_on(device), 0);
        is_known |= device->total > 0;
    }
    return is_known ? (int64_t)(free & INT64_MAX) : UNKNOWN;
}

int64_t buffers_host_cache(struct buffers *buffers)
{
    size_t count = devices_known(buffers);
    for (size_t i = 0; i < count; i++) {
        uint64_t bytes = buffers->devices.items[i].peak.bytes[USE_CACHE];
        if (bytes > 0 && !backend_is_device(buffers->device_names.keys.items[i]))
            return (int64_t)(bytes & INT64_MAX);
    }
    return UNKNOWN;
}
