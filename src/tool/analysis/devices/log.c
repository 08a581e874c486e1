/* Words each event from its schema, and keeps the latest, and the first that tell of trouble. */
#include "tool/analysis/devices/log.h"

#include <inttypes.h>

#include "core/format/public_event.h"
#include "tool/analysis/activity.h"
#include "tool/analysis/devices/roster.h"
#include "tool/base/reorder.h"
#include "tool/base/units.h"

enum {
    LISTED = 10000,
    TROUBLES_LISTED = 1000,
    SHOWN = 12
};

struct entry {
    struct dated when;
    enum event_kind kind;
    uint64_t pid;
    uint64_t tid;
    uint32_t runtime;
    string_builder fields;
};

typedef VECTOR(struct entry) entries;

struct device_log {
    const struct analysis *analysis;
    uint64_t counts[EVENT_KIND_LIMIT];
    uint64_t count;
    entries latest; /* a ring */
    entries troubles;
    struct public_event scratch;
};

static void word_field(string_builder *out, const sonde_field *field)
{
    if (field->type == SONDE_FIELD_NULL || (field->type == SONDE_FIELD_TEXT && field->count == 0))
        return;
    append_format(out, "%s%s=", out->count ? " " : "", field->name);
    if (field->type == SONDE_FIELD_TEXT)
        append(out, (struct text){field->value.text, field->count});
    else if (field->type == SONDE_FIELD_INT)
        append_format(out, "%" PRId64, field->value.i);
    else if (field->type == SONDE_FIELD_UINT)
        append_format(out, "%" PRIu64, field->value.u);
    else if (field->type == SONDE_FIELD_HANDLE)
        append_format(out, "0x%" PRIx64, field->value.u);
    for (size_t i = 0; field->type == SONDE_FIELD_INTS && i < field->count; i++)
        append_format(out, "%s%" PRId64, i ? "," : "", field->value.ints[i]);
}

static struct entry *fill(struct device_log *log, struct entry *entry, const struct track *track,
                          const struct event *event)
{
    *entry =
        (struct entry){{track->now, log->count},
                       event->kind,
                       track->process->id.pid,
                       track->tid,
                       map_number(&log->analysis->trace->names, event->fields->runtime.runtime),
                       {entry->fields.items, 0, entry->fields.capacity}};
    return entry;
}

static void on_log(void *state, const struct track *track, const struct event *event)
{
    struct device_log *log = state;
    if (!query_covers_whole(log->analysis->query, track_place(track)))
        return;
    struct entry *entry = fill(log, vector_at(&log->latest, log->count % LISTED), track, event);
    public_event_begin(&log->scratch, (sonde_event){0});
    public_event_add_fields(&log->scratch, event->kind, event->fields, event->tick_length);
    for (size_t i = 1; i < log->scratch.event.field_count; i++)
        word_field(&entry->fields, &log->scratch.fields[i]);
    if (event->kind == EVENT_DISPATCH_REJECTED && log->troubles.count < TROUBLES_LISTED) {
        const struct dispatch_rejected_event *fields = &event->fields->dispatch_rejected;
        struct entry *trouble = fill(log, vector_push(&log->troubles), track, event);
        append_format(&trouble->fields, "queue %" PRIu64 ", index %" PRIu64 ": ", fields->queue,
                      fields->packet_index);
        append(&trouble->fields, fields->detail);
    }
    log->counts[event->kind]++;
    log->count++;
}

struct device_log *device_log_begin(const struct analysis *analysis)
{
    struct device_log *log = NEW(struct device_log);
    log->analysis = analysis;
    trace_observe(analysis->trace,
                  (struct observer){log, .on_kind = on_log, .kinds = DEVICE_LOG_KINDS});
    return log;
}

/* Lists the last `count`, and returns the table. */
static struct table *list(const struct analysis *analysis, const char *key, const char *title,
                          entries *all, size_t count)
{
    static const struct table_column columns[] = {{"time_ns", "at", UNIT_NS},
                                                  {"runtime"},
                                                  {"pid"},
                                                  {"tid", "thread", UNIT_PLAIN, true},
                                                  {"type", "event"},
                                                  {"fields", "fields"},
                                                  {0}};
    struct table *table = result_table(analysis->result, key, title, columns);
    vector_sort(all, by_date);
    for (size_t i = all->count - MIN(count, all->count); i < all->count; i++) {
        const struct entry *entry = &all->items[i];
        table_add(table, uint_value(entry->when.time),
                  text_value(trace_name(analysis->trace, entry->runtime)), uint_value(entry->pid),
                  uint_value(entry->tid), string_value(event_schemas[entry->kind].name),
                  text_value(built(&entry->fields)));
    }
    return table;
}

void device_log_tables(const struct analysis *analysis, struct device_log *log)
{
    static const struct table_column columns[] = {
        {"type", "event"}, {"count", "count", UNIT_COUNT}, {0}};
    struct table *counts = result_table(analysis->result, "event_counts", "events", columns);
    for (const enum event_kind *kind = DEVICE_LOG_KINDS; *kind; kind++) {
        if (log->counts[*kind] > 0)
            table_add(counts, string_value(event_schemas[*kind].name),
                      uint_value(log->counts[*kind]));
    }
    size_t shown = query_rows(analysis->query, SHOWN);
    list(analysis, "rejected", "rejected", &log->troubles, SIZE_MAX)->rows_shown = shown;
    list(analysis, "log", NULL, &log->latest, SIZE_MAX);
    list(analysis, NULL,
         shown < log->count ? format("the log's last %s, of %s; --top shows more",
                                     show_count(MIN(shown, LISTED)), show_count(log->count))
                            : "log",
         &log->latest, shown);
}
