/* Perfetto's own format: a track for each lane, and track events. The numbers of the fields are
 * those of protos/perfetto/trace. */
#include <inttypes.h>

#include "tool/base/protobuf.h"
#include "tool/base/unicode.h"
#include "tool/export/export.h"

/* clang-format off */
enum { TRACE_PACKET = 1 };
enum { PACKET_TIMESTAMP = 8, PACKET_SEQUENCE = 10, PACKET_EVENT = 11, PACKET_INTERNED = 12,
       PACKET_FLAGS = 13, PACKET_TRACK = 60 };
enum { STATE_CLEARED = 1, NEEDS_STATE = 2 };
enum { TRACK_UUID = 1, TRACK_NAME = 2, TRACK_PROCESS = 3, TRACK_THREAD = 4, TRACK_PARENT = 5,
       TRACK_COUNTER = 8 };
enum { TASK_PID = 1, TASK_TID = 2, THREAD_NAME = 5, PROCESS_NAME = 6 };
enum { COUNTER_UNIT = 3, IN_BYTES = 3 };
enum { TRACKED_CATEGORY = 3, TRACKED_ANNOTATION = 4, TRACKED_TYPE = 9, TRACKED_NAME = 10,
       TRACKED_TRACK = 11, TRACKED_VALUE = 44, TRACKED_FLOW = 47, TRACKED_FLOW_END = 48 };
enum tracked_type { TYPE_BEGIN = 1, TYPE_END, TYPE_INSTANT, TYPE_COUNTER };
enum { ANNOTATION_KEY = 1, ANNOTATION_UINT = 3, ANNOTATION_INT = 4, ANNOTATION_DOUBLE = 5,
       ANNOTATION_STRING = 6, ANNOTATION_POINTER = 7, ANNOTATION_ITEM = 12 };
enum interned { CATEGORIES = 1, NAMES, KEYS, INTERNED_LIMIT };
enum { INTERNED_ID = 1, INTERNED_TEXT = 2 };
/* clang-format on */

/* A lane's track has its id, and a process's has this added to its pid. */
static const uint64_t PROCESS_TRACKS = 1ULL << 32;

struct perfetto {
    FILE *out;
    proto packet;
    proto fresh; /* what the packet interns */
    struct map interned[INTERNED_LIMIT];
    struct map pids;
};

static size_t open_packet(struct perfetto *perfetto, uint64_t flags)
{
    perfetto->packet.count = perfetto->fresh.count = 0;
    size_t opening = proto_open(&perfetto->packet, TRACE_PACKET);
    proto_varint(&perfetto->packet, PACKET_SEQUENCE, 1);
    proto_varint(&perfetto->packet, PACKET_FLAGS, flags);
    return opening;
}

static void write_packet(struct perfetto *perfetto, size_t opening)
{
    if (perfetto->fresh.count > 0)
        proto_bytes(&perfetto->packet, PACKET_INTERNED, built(&perfetto->fresh));
    proto_close(&perfetto->packet, opening);
    fwrite(perfetto->packet.items, 1, perfetto->packet.count, perfetto->out);
}

static uint64_t intern(struct perfetto *perfetto, enum interned kind, struct text text)
{
    size_t known = perfetto->interned[kind].keys.count;
    uint64_t id = map_number(&perfetto->interned[kind], text) + 1ULL;
    if (id > known) {
        size_t entry = proto_open(&perfetto->fresh, kind);
        proto_varint(&perfetto->fresh, INTERNED_ID, id);
        proto_text(&perfetto->fresh, INTERNED_TEXT, text_of(printable(text)));
        proto_close(&perfetto->fresh, entry);
    }
    return id;
}

static void describe_process(struct perfetto *perfetto, const struct timeline_lane *lane)
{
    proto *out = &perfetto->packet;
    size_t packet = open_packet(perfetto, 0);
    size_t track = proto_open(out, PACKET_TRACK);
    proto_varint(out, TRACK_UUID, PROCESS_TRACKS + lane->pid);
    size_t process = proto_open(out, TRACK_PROCESS);
    proto_varint(out, TASK_PID, lane->pid);
    proto_text(out, PROCESS_NAME, lane->process);
    proto_close(out, process);
    proto_close(out, track);
    write_packet(perfetto, packet);
}

static void on_lane(void *state, const struct timeline_lane *lane)
{
    struct perfetto *perfetto = state;
    if (!map_holds_of(&perfetto->pids, lane->pid))
        describe_process(perfetto, lane);
    map_number_of(&perfetto->pids, lane->pid);
    proto *out = &perfetto->packet;
    size_t packet = open_packet(perfetto, 0);
    size_t track = proto_open(out, PACKET_TRACK);
    proto_varint(out, TRACK_UUID, lane->id);
    if (lane->owns_tid) {
        size_t thread = proto_open(out, TRACK_THREAD);
        proto_varint(out, TASK_PID, lane->pid);
        proto_varint(out, TASK_TID, lane->tid);
        proto_text(out, THREAD_NAME, lane->name);
        proto_close(out, thread);
    } else {
        proto_varint(out, TRACK_PARENT, PROCESS_TRACKS + lane->pid);
        proto_text(out, TRACK_NAME, lane->name);
    }
    if (lane->kind == LANE_COUNTER) {
        size_t counter = proto_open(out, TRACK_COUNTER);
        proto_varint(out, COUNTER_UNIT, lane->counts_bytes ? IN_BYTES : 0);
        proto_close(out, counter);
    }
    proto_close(out, track);
    write_packet(perfetto, packet);
}

static void annotate(struct perfetto *perfetto, const sonde_field *field)
{
    proto *out = &perfetto->packet;
    size_t annotation = proto_open(out, TRACKED_ANNOTATION);
    proto_varint(out, ANNOTATION_KEY, intern(perfetto, KEYS, text_of(field->name)));
    if (field->type == SONDE_FIELD_TEXT)
        proto_text(out, ANNOTATION_STRING, (struct text){field->value.text, field->count});
    else if (field->type == SONDE_FIELD_REAL)
        proto_double(out, ANNOTATION_DOUBLE, field->value.real);
    else if (field->type != SONDE_FIELD_INTS)
        proto_varint(out,
                     field->type == SONDE_FIELD_INT    ? ANNOTATION_INT
                     : field->type == SONDE_FIELD_UINT ? ANNOTATION_UINT
                                                       : ANNOTATION_POINTER,
                     field->value.u);
    for (size_t i = 0; field->type == SONDE_FIELD_INTS && i < field->count; i++) {
        size_t item = proto_open(out, ANNOTATION_ITEM);
        proto_varint(out, ANNOTATION_INT, (uint64_t)field->value.ints[i]);
        proto_close(out, item);
    }
    proto_close(out, annotation);
}

static void describe_slice(struct perfetto *perfetto, const struct slice *slice)
{
    proto *out = &perfetto->packet;
    proto_varint(out, TRACKED_NAME, intern(perfetto, NAMES, slice->name));
    proto_varint(out, TRACKED_CATEGORY, intern(perfetto, CATEGORIES, text_of(slice->category)));
    if (slice->flow_out)
        proto_fixed64(out, TRACKED_FLOW, slice->flow_out);
    if (slice->flow_in)
        proto_fixed64(out, TRACKED_FLOW_END, slice->flow_in);
    sonde_field details[MOST_DETAILS];
    for (size_t i = 0, count = slice_details(slice, details); i < count; i++) {
        if (details[i].type != SONDE_FIELD_INTS || details[i].count > 0)
            annotate(perfetto, &details[i]);
    }
}

static void write_event(struct perfetto *perfetto, enum tracked_type type,
                        const struct slice *slice, double value)
{
    proto *out = &perfetto->packet;
    size_t packet = open_packet(perfetto, NEEDS_STATE);
    proto_varint(out, PACKET_TIMESTAMP, slice->start + (type == TYPE_END ? slice->duration : 0));
    size_t event = proto_open(out, PACKET_EVENT);
    proto_varint(out, TRACKED_TYPE, type);
    proto_varint(out, TRACKED_TRACK, slice->lane->id);
    if (type == TYPE_COUNTER)
        proto_double(out, TRACKED_VALUE, value);
    else if (type != TYPE_END)
        describe_slice(perfetto, slice);
    else if (slice->is_unfinished)
        annotate(perfetto, &(sonde_field){"unfinished", SONDE_FIELD_INT, .value.i = 1});
    proto_close(out, event);
    write_packet(perfetto, packet);
}

static void on_begin(void *state, const struct slice *slice)
{
    write_event(state, TYPE_BEGIN, slice, 0);
}

static void on_end(void *state, const struct slice *slice)
{
    write_event(state, TYPE_END, slice, 0);
}

static void on_mark(void *state, const struct slice *slice)
{
    write_event(state, TYPE_INSTANT, slice, 0);
}

static void on_counter(void *state, const struct timeline_lane *lane, uint64_t time, double value)
{
    write_event(state, TYPE_COUNTER, &(struct slice){lane, .start = time}, value);
}

void export_perfetto(const struct export_job *job)
{
    struct perfetto perfetto = {job->output->stream};
    write_packet(&perfetto, open_packet(&perfetto, STATE_CLEARED));
    timeline_read(job->trace, job->window,
                  (struct timeline_sink){&perfetto, on_lane, on_begin, on_end, on_mark, on_counter,
                                         .wants_fields = true, .wants_workers = true});
}
