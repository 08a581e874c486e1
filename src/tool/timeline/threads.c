/* What a thread does itself: spans, marks, counters and I/O. */
#include <math.h>

#include "core/format/io.h"
#include "core/hash.h"
#include "tool/model/shown_fields.h"
#include "tool/timeline/lanes.h"

static struct slice slice_of(const struct timeline *timeline, const struct span *span)
{
    static const char *const categories[] = {
        [SPAN_PLAIN] = "span",  [SPAN_STAGE] = "stage", [SPAN_BATCH] = "batch",
        [SPAN_SPLIT] = "split", [SPAN_STEP] = "step",   [SPAN_NODE] = "op"};
    const struct trace *trace = timeline->trace;
    const struct graph_node *node =
        span->kind == SPAN_NODE ? &trace->nodes.items[span->subject] : NULL;
    return (struct slice){
        .category = categories[span->kind],
        .name = node ? node->name : trace_name(trace, span->subject),
        .node = node ? span->subject : 0,
        .layer = node                      ? node->layer
                 : span->kind == SPAN_STEP ? span->layer
                                           : UNKNOWN,
        .place = span->place,
        .start = span->start,
        .op = node ? node->op : text_of(""),
        .weight = node ? node->weight : text_of(""),
    };
}

static void add_fields(struct timeline *timeline, struct slice *slice, const struct track *track,
                       const struct event *event)
{
    if (!event || !timeline->sink.wants_fields)
        return;
    public_event_begin(&timeline->event, (sonde_event){0});
    add_shown_fields(&timeline->event, timeline->trace, track, event);
    slice->fields = timeline->event.fields;
    slice->field_count = timeline->event.event.field_count;
}

/* Begins the first `count` of the open spans, as far as they have not been. `event` opened the
 * last. A span that has just ended is still there, one past the open ones. */
static void begin_spans(struct timeline *timeline, const struct track *track, size_t count,
                        const struct event *event)
{
    struct thread_lane *thread = thread_known(timeline, track);
    size_t depth = thread->begun.count;
    for (size_t i = depth ? thread->begun.items[depth - 1] + 1 : 0; i < count; i++) {
        if (track->open.items[i].kind == SPAN_LOST)
            continue;
        struct slice slice = slice_of(timeline, &track->open.items[i]);
        slice.lane = thread_lane(timeline, track->serial);
        slice.depth = (uint32_t)thread->begun.count;
        add_fields(timeline, &slice, track, i + 1 == count ? event : NULL);
        *vector_push(&thread->begun) = i;
        TELL(timeline, on_begin, &slice);
    }
}

static struct lane_group *beside_thread(struct timeline *timeline, const struct track *track,
                                        enum lane_kind kind, const char *what)
{
    struct lane_group *group =
        lane_group(timeline, (struct lane_key){kind, track->process->id.number, {track->serial}});
    if (!group->model.name.bytes) {
        group->model.name =
            text_of(format("%s of %s", what, trace_name(timeline->trace, track->name).bytes));
        group->model.tid = (uint32_t)track->tid;
    }
    return group;
}

static void on_span(void *state, const struct track *track, const struct span *span)
{
    struct timeline *timeline = state;
    if (span->is_stand_in)
        return;
    bool is_wanted = window_touches(timeline->window, span->place, span->start, span_elapsed(span));
    struct slice slice = slice_of(timeline, span);
    slice.duration = span_elapsed(span);
    slice.is_unfinished = !span->finished;
    if (span->is_range) {
        if (is_wanted)
            group_add(timeline, beside_thread(timeline, track, LANE_RANGES, "ranges"), slice);
        return;
    }
    if (is_wanted)
        begin_spans(timeline, track, track->open.count + 1, NULL);
    struct thread_lane *thread = thread_known(timeline, track);
    size_t depth = thread->begun.count;
    if (depth == 0 || thread->begun.items[depth - 1] != track->open.count)
        return;
    slice.lane = thread->lane;
    slice.depth = (uint32_t)--thread->begun.count;
    TELL(timeline, on_end, &slice);
}

static void on_event(void *state, const struct track *track, const struct event *event)
{
    struct timeline *timeline = state;
    if (event_schemas[event->kind].role & ROLE_OPENS && track->open.count > 0 &&
        window_touches(timeline->window, track_place(track), track->now, 0))
        begin_spans(timeline, track, track->open.count, event);
}

static void count(struct timeline *timeline, const struct track *track, struct text name,
                  double value, bool is_memory)
{
    if (!isfinite(value) || (is_memory && value < 0))
        return;
    struct lane_key key = {
        LANE_COUNTER, track->process->id.number, {hash_bytes(name.bytes, name.size), is_memory}};
    struct lane_group *group = lane_group(timeline, key);
    group->model.name = name;
    group->model.counts_bytes = is_memory;
    const struct timeline_lane *lane = group_lane(timeline, group);
    TELL(timeline, on_counter, lane, track->now, value);
}

static void add_io(struct timeline *timeline, const struct track *track, const struct event *event,
                   struct slice slice)
{
    slice.category = io_op_name(event->fields->io.op);
    slice.duration = MIN(ticks_to_ns(event->fields->io.duration, event->tick_length), track->now);
    slice.start -= slice.duration;
    if (window_touches(timeline->window, slice.place, slice.start, slice.duration))
        group_add(timeline, beside_thread(timeline, track, LANE_IO, "I/O"), slice);
}

static void add_mark(struct timeline *timeline, const struct track *track,
                     const struct event *event, struct slice slice)
{
    if (event->kind == EVENT_FLOW_BEGIN || event->kind == EVENT_FLOW_END) {
        /* The highest bit keeps these apart from the flows of launches. */
        uint64_t key[] = {event->subject, event->fields->flow_begin.flow};
        *(event->kind == EVENT_FLOW_BEGIN ? &slice.flow_out : &slice.flow_in) =
            hash_bytes(key, sizeof key) | 1ULL << 63;
    }
    slice.name = event->kind == EVENT_FAULT ? event->fields->fault.code : slice.name;
    thread_known(timeline, track);
    slice.lane = thread_lane(timeline, track->serial);
    TELL(timeline, on_mark, &slice);
}

static void on_kind(void *state, const struct track *track, const struct event *event)
{
    struct timeline *timeline = state;
    const union event_fields *fields = event->fields;
    struct slice slice = {.category = event_schemas[event->kind].name,
                          .name = trace_name(timeline->trace, event->subject),
                          .layer = UNKNOWN,
                          .place = track_place(track),
                          .start = track->now};
    add_fields(timeline, &slice, track, event);
    if (event->kind == EVENT_PROCESS) {
        *timeline_process(timeline, track->process->id.number) = (struct timeline_process){
            (uint32_t)fields->process.pid, text_copy(fields->process.name)};
    } else if (event->kind == EVENT_ENQUEUE) {
        thread_known(timeline, track);
    } else if (event->kind == EVENT_IO) {
        add_io(timeline, track, event, slice);
    } else if (!window_touches(timeline->window, slice.place, slice.start, 0)) {
        return;
    } else if (event->kind == EVENT_COUNTER) {
        count(timeline, track, slice.name, fields->counter.value, false);
    } else if (event->kind == EVENT_SYSTEM) {
        count(timeline, track, text_of("resident memory"), (double)fields->system.resident, true);
    } else if (event->kind == EVENT_HEAP) {
        count(timeline, track, text_of("heap"), (double)fields->heap.peak, true);
    } else if (track->thread) {
        add_mark(timeline, track, event, slice);
    }
}

static void on_track_end(void *state, const struct track *track)
{
    if (!track->thread)
        return;
    struct thread_lane *thread = thread_known(state, track);
    release(thread->begun.items);
    memset(&thread->begun, 0, sizeof thread->begun);
}

void follow_threads(struct timeline *timeline)
{
    static const enum event_kind kinds[] = {EVENT_PROCESS,   EVENT_ENQUEUE,
                                            EVENT_IO,        EVENT_COUNTER,
                                            EVENT_SYSTEM,    EVENT_HEAP,
                                            EVENT_INSTANT,   EVENT_PROGRESS,
                                            EVENT_FAULT,     EVENT_FLOW_BEGIN,
                                            EVENT_FLOW_END,  EVENT_KERNEL_LAUNCH,
                                            EVENT_ITERATION, 0};
    trace_observe(timeline->trace,
                  (struct observer){timeline, timeline->sink.wants_fields ? on_event : NULL,
                                    .on_span = on_span, .on_node = on_span, .on_kind = on_kind,
                                    .kinds = kinds, .on_track_end = on_track_end});
}
