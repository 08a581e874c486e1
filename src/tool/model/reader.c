/* Walks the events of each block, and hands each to the part of the model that it concerns. */
#include "tool/model/inference.h"
#include "tool/model/progress.h"

struct trace *trace_new(const char *path)
{
    struct trace *trace = NEW(struct trace);
    trace->path = path;
    trace->exit = (struct exit_event){UNKNOWN, UNKNOWN};
    struct text unknown = text_of("(unknown)");
    struct text none = text_of("");
    map_number(&trace->names, unknown);
    *vector_push(&trace->nodes) =
        (struct graph_node){unknown, unknown, none, none, none, none, UNKNOWN, none};
    trace_observe(trace, (struct observer){0}); /* so that the list has an address */
    trace->observers.count = 0;
    return trace;
}

struct trace *trace_again(const struct trace *first)
{
    struct trace *trace = trace_new(first->path);
    trace->selection = first->selection;
    trace->follower.limit = first->file.is_running ? first->file.size : 0;
    return trace;
}

void trace_observe(struct trace *trace, struct observer observer)
{
    *vector_push(&trace->observers) = observer;
}

static inline uint32_t name_of(const struct track *track, uint32_t tag)
{
    return track_name(track, tag_id(tag));
}

static inline uint32_t node_of(const struct track *track, uint32_t tag)
{
    return tag_id(tag) < track->process->nodes.count ? track->process->nodes.items[tag_id(tag)] : 0;
}

static void open_stage(struct reader *reader, struct track *track, const struct event *event)
{
    struct span *span = span_open(reader, track, SPAN_STAGE, event->subject);
    if (!span)
        return;
    uint64_t stage = event->fields->stage.stage;
    span->stage = stage < STAGE_LIMIT ? (enum stage)stage : STAGE_NONE;
    if (span->place.context == 0 && stage == STAGE_WAIT)
        span->place = track->last_pass;
}

static void open_step(struct reader *reader, struct track *track, const struct event *event)
{
    struct span *span = span_open(reader, track, SPAN_STEP, event->subject);
    if (!span)
        return;
    span->step = (uint8_t)step_numbered(event->fields->step.step);
    span->layer = (int32_t)MIN(event->fields->step.layer, INT32_MAX);
    span->stage = span->step == STEP_SAMPLE ? STAGE_SAMPLE : STAGE_NONE;
    if (span->stage == STAGE_SAMPLE)
        track->sampling_slot = event->slot;
    if (span->place.context == 0 && span->step >= STEP_LM_HEAD)
        span->place = event->request ? event->place : track->last_pass;
}

/* What it held before now is gone, and so is not counted as its own time. */
static void reopen_span(struct reader *reader, struct track *track, const struct event *event)
{
    struct span *span =
        span_open(reader, track, event->subject ? SPAN_PLAIN : SPAN_LOST, event->subject);
    if (!span)
        return;
    uint64_t age = MIN(ticks_to_ns(event->fields->still_open.age, event->tick_length), span->start);
    span->start -= age;
    span->children = age;
    if (track->open.count > 1)
        span[-1].children -= MIN(age, span[-1].children);
}

static void follow_loop(struct reader *reader, struct track *track, const struct event *event)
{
    if (event->kind == EVENT_PHASE) {
        uint64_t duration = ticks_to_ns(event->fields->phase.duration, event->tick_length);
        if (track->phases.count < MAX_PHASES)
            *vector_push(&track->phases) = (struct timed_section){event->subject, duration};
        return;
    }
    if (track->phases.count == event->fields->iteration.phases && !track->process->is_left_out)
        NOTIFY(reader, on_iteration, track, event);
    track->phases.count = 0;
}

static void close_span(struct reader *reader, struct track *track, bool batch_succeeded)
{
    if (!batch_succeeded && track->open.count > 0 && track->unpaired == 0) {
        struct span *batch = &track->open.items[track->open.count - 1];
        batch->has_failed = batch->kind == SPAN_BATCH;
        reader->trace->failed_batches += batch->has_failed;
    }
    const struct span *span = span_close(reader, track, true);
    if (span && span->stage == STAGE_WAIT)
        pass_end_wait(reader, span);
    if (span && span->stage != STAGE_NONE)
        account_stage(reader, track, span);
}

static void tell_range(struct reader *reader, const struct track *track, const struct event *event)
{
    uint64_t duration =
        MIN(ticks_to_ns(event->fields->range.duration, event->tick_length), track->now);
    struct span span = {.subject = event->subject,
                        .finished = true,
                        .is_range = true,
                        .place = track_place(track),
                        .start = track->now - duration,
                        .duration = duration};
    tell_span(&reader->of_plain_spans, track, &span);
}

static void follow_graph(struct reader *reader, struct track *track, const struct event *event)
{
    switch (event->kind) {
    case EVENT_VALUES:
    case EVENT_DUMP:
    case EVENT_EXPERTS:
        if (!event->place.is_left_out)
            NOTIFY(reader, on_values, track, event);
        break;
    case EVENT_SHAPE:
        keep_shape(reader, track, event->subject, &event->fields->shape);
        break;
    case EVENT_WORK:
        share_out_work(reader, track, &event->fields->work, event->tick_length);
        break;
    case EVENT_SPLIT:
        span_open(reader, track, SPAN_SPLIT, event->subject);
        track->split_nodes.count = 0;
        track->split_is_whole = true;
        __attribute__((fallthrough));
    case EVENT_NODE_QUEUED:
    case EVENT_GRAPH_NODES:
    case EVENT_ENQUEUE:
    case EVENT_KERNEL_EXECUTION:
    case EVENT_COPY:
    case EVENT_SYNCHRONISATION:
        launches_follow(reader, track, event);
        break;
    default:
        break;
    }
}

static void follow_program(struct reader *reader, struct track *track, const struct event *event)
{
    const union event_fields *fields = event->fields;
    struct span *span = NULL;
    switch (event->kind) {
    case EVENT_INSTANT:
    case EVENT_PROGRESS:
    case EVENT_COUNTER:
    case EVENT_FLOW_BEGIN:
    case EVENT_FLOW_END:
        if (!track->process->is_left_out)
            NOTIFY(reader, on_mark, track, event);
        break;
    case EVENT_RANGE:
        tell_range(reader, track, event);
        break;
    case EVENT_STAGE:
        open_stage(reader, track, event);
        break;
    case EVENT_DRY_RUN:
        if (!track->outside.is_left_out)
            reader->trace->dry_run_ns += ticks_to_ns(fields->dry_run.duration, event->tick_length);
        break;
    case EVENT_BATCH:
        span = span_open(reader, track, SPAN_BATCH, event->subject);
        if (span)
            pass_begin(reader, track, span, &fields->batch);
        break;
    case EVENT_PHASE:
    case EVENT_ITERATION:
        follow_loop(reader, track, event);
        break;
    case EVENT_STEP:
        open_step(reader, track, event);
        break;
    case EVENT_FAULT:
        keep_fault(reader->trace, track, event);
        break;
    case EVENT_BATCH_END:
        if (track->passes.count == 0)
            reader->inference->unread_pass_ended = track->now;
        close_span(reader, track, fields->batch_end.status == 0);
        break;
    default:
        follow_graph(reader, track, event);
    }
}

/* Returns false for an event that is not about the stream itself. */
static bool follow_stream(struct reader *reader, struct track *track, struct event *event)
{
    const union event_fields *fields = event->fields;
    switch (event->kind) {
    case EVENT_PROCESS:
        reader->trace->processes += track->process->id.pid == 0;
        track->process->id.pid = fields->process.pid;
        track->process->parent = fields->process.parent;
        track->process->load_began = track->now;
        track->process->is_loading = true;
        release((void *)track->process->name.bytes);
        track->process->name = text_copy(fields->process.name);
        process_select(reader, track->process);
        return true;
    case EVENT_RECORDING:
        keep_recording(reader->trace, &fields->recording);
        return true;
    case EVENT_EXIT:
        reader->trace->exit = fields->exit;
        return true;
    case EVENT_LOSS:
        reader->trace->dropped += fields->loss.dropped - track->process->dropped;
        reader->trace->cut += fields->loss.cut - track->process->cut;
        reader->trace->overwritten += fields->loss.overwritten - track->process->overwritten;
        track->process->dropped = fields->loss.dropped;
        track->process->cut = fields->loss.cut;
        track->process->overwritten = fields->loss.overwritten;
        return true;
    case EVENT_GAP:
        track_interrupt(reader, track, fields->gap.closed, fields->gap.opened);
        inference_lose_track(reader);
        track->pauses += fields->gap.paused != 0;
        reader->trace->pauses = MAX(reader->trace->pauses, track->pauses);
        return true;
    case EVENT_EXPERIMENT:
        reader->trace->experiments++;
        return true;
    case EVENT_STILL_OPEN:
        reopen_span(reader, track, event);
        return true;
    case EVENT_SYSTEM:
    case EVENT_STOPPED:
    case EVENT_OFF_CPU:
        off_cpu_follow(reader->trace, track, event);
        return true;
    case EVENT_NOTICE:
        if (!history_takes_notice(reader, &fields->notice))
            keep_notice(reader->trace, &fields->notice);
        return true;
    case EVENT_PART:
        if (track->process->id.number == 0)
            history_follow_part(reader, &fields->part);
        return true;
    case EVENT_ACCOUNT:
        account_follow(reader, track, &fields->account);
        return true;
    case EVENT_LOGGED_ANSWER:
    case EVENT_LOGGED_CUT:
    case EVENT_LOGGED_LOAD:
        return true;
    case EVENT_SUMS:
        history_follow_sums(reader, track, event);
        return true;
    default:
        return event->kind < EVENT_NAME || event_is_from_outside(event->kind);
    }
}

/* Nearly all events are of these kinds, and need no decoding. Returns false for the others. */
static inline bool follow_span(struct reader *reader, struct track *track, uint32_t tag)
{
    switch (tag_kind(tag)) {
    case EVENT_END:
    case EVENT_STEP_END:
        close_span(reader, track, false);
        return true;
    case EVENT_NEXT:
        span_close(reader, track, true);
        __attribute__((fallthrough));
    case EVENT_BEGIN:
        span_open(reader, track, SPAN_PLAIN, name_of(track, tag));
        return true;
    case EVENT_NODE_NEXT:
        span_close(reader, track, true);
        __attribute__((fallthrough));
    case EVENT_NODE_BEGIN:
        span_open(reader, track, SPAN_NODE, node_of(track, tag));
        return true;
    default:
        return false;
    }
}

static void tell_kind(struct reader *reader, const struct track *track, const struct event *event)
{
    vector_each (observer, &reader->trace->observers) {
        for (const enum event_kind *kind = observer->kinds; kind && *kind; kind++) {
            if (*kind == event->kind)
                observer->on_kind(observer->state, track, event);
        }
    }
}

static const bool is_of_inference[EVENT_KIND_LIMIT] = {
    [EVENT_REQUEST] = true,    [EVENT_REQUEST_END] = true,   [EVENT_TOKENIZED] = true,
    [EVENT_SEQUENCE] = true,   [EVENT_TOKEN] = true,         [EVENT_STEP] = true,
    [EVENT_LOGITS] = true,     [EVENT_SAMPLING] = true,      [EVENT_DECODED] = true,
    [EVENT_FAULT] = true,      [EVENT_KERNEL_LAUNCH] = true, [EVENT_VALUES] = true,
    [EVENT_DUMP] = true,       [EVENT_EXPERTS] = true,       [EVENT_ARRIVAL] = true,
    [EVENT_ANSWER] = true,     [EVENT_SLOT] = true,          [EVENT_LOGIT_SAMPLE] = true,
    [EVENT_TOKEN_TEXT] = true,
};

/* Where a block's walk has got to. */
struct walk {
    struct track *track; /* NULL until a thread event says whose events follow */
    uint64_t ticks;
    uint64_t tick_length;
    uint64_t time_base;
};

/* Returns false if the event makes no sense. */
static bool follow_slowly(struct reader *reader, struct walk *walk, uint32_t tag,
                          struct text payload)
{
    const struct event_schema *schema = &event_schemas[tag_kind(tag)];
    if (!schema->name) {
        reader->trace->unknown_events++;
        return true;
    }
    union event_fields fields;
    if (!payload_decode(tag_kind(tag), payload, &fields, &reader->lists))
        return false;
    if (tag_kind(tag) == EVENT_THREAD) {
        walk->track = track_select(reader, &fields.thread);
        walk->ticks = fields.thread.ticks;
        walk->time_base = reader->trace->history.time_base;
        return true;
    }
    struct track *track = walk->track;
    if (!track)
        return false;
    struct event event = {tag_kind(tag),      0,      &fields, walk->tick_length,
                          track_place(track), UNKNOWN};
    if (schema->role == ROLE_DEFINES)
        define(reader, track->process, tag, payload, &fields);
    event.subject = schema->subject == SUBJECT_NODE ? node_of(track, tag) : name_of(track, tag);
    if (event.kind >= EVENT_LOGGED_ANSWER && event.kind <= EVENT_LOGGED_LOAD)
        server_log_follow(reader, &event,
                          walk->time_base + ticks_to_ns(walk->ticks, walk->tick_length));
    if (schema->role != ROLE_DEFINES && !follow_stream(reader, track, &event)) {
        reader->trace->events++;
        if (is_of_inference[event.kind])
            inference_follow(reader, track, &event);
        if (!follow_span(reader, track, tag))
            follow_program(reader, track, &event);
    }
    if (schema->role & ROLE_OPENS)
        event.place = track_place(track);
    /* Which process it is comes before its rank. */
    if (!track->process->is_left_out || event.kind == EVENT_PROCESS) {
        if (reader->wants_events)
            NOTIFY(reader, on_event, track, &event);
        if (reader->wants_kind[event.kind])
            tell_kind(reader, track, &event);
    }
    if (event.kind == EVENT_THREAD_END || event.kind == EVENT_PROCESS_END)
        walk->track = NULL;
    track->process->has_exited |= event.kind == EVENT_PROCESS_END;
    if (event.kind == EVENT_THREAD_END)
        track_end(reader, track);
    else if (event.kind == EVENT_PROCESS_END)
        process_end(reader, track->process);
    return true;
}

static inline void move_on(struct track *track, uint64_t ticks, const struct walk *walk)
{
    /* The tick's length is refined as a recording runs, which must not turn time back. */
    track->now = MAX(track->now, walk->time_base + ticks_to_ns(ticks, walk->tick_length));
}

/* The bytes of tags that are left where a run begins; 0 after the last. */
static size_t left_at_run(const struct block_view *block, size_t run)
{
    if (!block->runs || run == block->runs->count)
        return 0;
    return block->columns[COLUMN_TAGS].size - block->runs->items[run].from.offsets[COLUMN_TAGS];
}

static struct cursor cursor_after(const struct block_view *block, const struct span_run *run,
                                  enum column column)
{
    struct text rest = text_after(block->columns[column], run->to.offsets[column]);
    return cursor_over(rest.bytes, rest.size);
}

static bool read_block(struct reader *reader, const struct block_view *block)
{
    struct text tags = block->columns[COLUMN_TAGS];
    struct cursor times =
        cursor_over(block->columns[COLUMN_TIMES].bytes, block->columns[COLUMN_TIMES].size);
    struct cursor payloads =
        cursor_over(block->columns[COLUMN_PAYLOADS].bytes, block->columns[COLUMN_PAYLOADS].size);
    struct walk walk = {.tick_length = block->header.tick_length};
    uint32_t tag = 0;
    size_t runs_met = 0;
    size_t next_run = left_at_run(block, 0);
    while (tags.size >= sizeof tag) {
        if (UNLIKELY(tags.size == next_run)) {
            const struct span_run *run = &block->runs->items[runs_met++];
            next_run = left_at_run(block, runs_met);
            if (walk.track && track_take_run(reader, walk.track, block, run, walk.time_base)) {
                tags = text_after(block->columns[COLUMN_TAGS], run->to.offsets[COLUMN_TAGS]);
                times = cursor_after(block, run, COLUMN_TIMES);
                payloads = cursor_after(block, run, COLUMN_PAYLOADS);
                walk.ticks = run->to.ticks;
                continue;
            }
        }
        memcpy(&tag, tags.bytes, sizeof tag);
        tags = text_after(tags, sizeof tag);
        uint64_t delta = cursor_varint(&times);
        struct text payload = tag & TAG_HAS_PAYLOAD ? cursor_text(&payloads) : (struct text){"", 0};
        if (UNLIKELY(times.failed || payloads.failed))
            return false;
        walk.ticks += delta;
        struct track *track = walk.track;
        if (LIKELY(track && tag_kind(tag) != EVENT_THREAD))
            move_on(track, walk.ticks, &walk);
        if (LIKELY(track && !reader->wants_events && follow_span(reader, track, tag)))
            reader->trace->events++;
        else if (!follow_slowly(reader, &walk, tag, payload))
            return false;
    }
    return true;
}

/* Of the events before a tail, follows only those that say what is being recorded. */
static void skim_block(struct reader *reader, const struct block_view *block)
{
    struct cursor payloads =
        cursor_over(block->columns[COLUMN_PAYLOADS].bytes, block->columns[COLUMN_PAYLOADS].size);
    struct walk walk = {.tick_length = block->header.tick_length};
    uint32_t tag = 0;
    for (struct text tags = block->columns[COLUMN_TAGS]; tags.size >= sizeof tag;
         tags = text_after(tags, sizeof tag)) {
        memcpy(&tag, tags.bytes, sizeof tag);
        struct text payload = tag & TAG_HAS_PAYLOAD ? cursor_text(&payloads) : (struct text){"", 0};
        enum event_kind kind = tag_kind(tag);
        bool is_wanted = kind == EVENT_THREAD || kind == EVENT_PROCESS || kind == EVENT_RECORDING ||
                         kind == EVENT_NOTICE || kind == EVENT_PART;
        if (payloads.failed || (is_wanted && !follow_slowly(reader, &walk, tag, payload)))
            return;
    }
}

static void interrupt_all(struct reader *reader)
{
    vector_each (track, &reader->tracks)
        track_interrupt(reader, *track, UINT64_MAX, 0);
    inference_lose_track(reader);
}

static void add_listener(listeners *list, span_hook *hook, void *state)
{
    if (hook)
        *vector_push(list) = (struct listener){hook, state};
}

static void enlist(struct reader *reader, const struct observer *observer)
{
    add_listener(&reader->of_plain_spans, observer->on_span, observer->state);
    add_listener(&reader->of_stages, observer->on_span, observer->state);
    add_listener(&reader->of_stages, observer->on_stage, observer->state);
    add_listener(&reader->of_nodes, observer->on_node, observer->state);
    reader->wants_events |= observer->on_event != NULL;
    reader->wants_each_span |=
        observer->on_event || (observer->on_span && !observer->on_closed_spans);
    reader->wants_work |= observer->on_work != NULL;
    for (const enum event_kind *kind = observer->kinds; kind && *kind; kind++)
        reader->wants_kind[*kind] = true;
}

void reader_enlist(struct reader *reader)
{
    reader->of_plain_spans.count = reader->of_stages.count = reader->of_nodes.count = 0;
    vector_each (observer, &reader->trace->observers)
        enlist(reader, observer);
}

void trace_read(struct trace *trace)
{
    struct reader *reader = NEW(struct reader);
    reader->trace = trace;
    trace->reader = reader;
    reader->inference = NEW(struct inference);
    models_begin(trace);
    reader_enlist(reader);
    struct block_reader *blocks = history_open(reader);
    if (!reader->wants_each_span)
        blocks_find_runs(blocks);
    for (struct block_view block; history_next_block(reader, blocks, &block);) {
        if (block.follows_damage)
            interrupt_all(reader);
        if (block.header.type != BLOCK_DICTIONARY && block.header.type != BLOCK_EVENTS)
            continue;
        trace->duration =
            MAX(trace->duration, trace->history.time_base +
                                     ticks_to_ns(block.header.last_tick, block.header.tick_length));
        if (block.is_before_tail && block.header.type == BLOCK_EVENTS) {
            skim_block(reader, &block);
        } else if (!read_block(reader, &block)) {
            trace->malformed_blocks++;
            interrupt_all(reader);
        }
        server_log_settle(reader, trace->history.time_base + ticks_to_ns(block.header.last_tick,
                                                                         block.header.tick_length));
        if (trace->follower.wait)
            inference_settle(reader);
        vector_each (observer, &trace->observers) {
            if (observer->on_block)
                observer->on_block(observer->state);
        }
    }
    reader->is_at_present = trace->file.is_running;
    if (reader->is_at_present)
        trace->in_flight = trace_progress(trace).count;
    launches_finish(reader);
    history_finish(reader);
    while (reader->processes.count > 0)
        process_end(reader, reader->processes.items[0]);
    inference_finish(reader);
}
