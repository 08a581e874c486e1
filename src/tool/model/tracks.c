/* The living processes and threads, and each thread's stack of spans. */
#include "tool/model/inference.h"

static struct place place_outside(const struct trace *trace, const struct process *process)
{
    const struct selection *selection = &trace->selection;
    return (struct place){.is_left_out = process->is_left_out || selection->model ||
                                         selection->requests.is_set,
                          .token = UNKNOWN};
}

/* Process 0 is the recording as a whole. */
void process_select(struct reader *reader, struct process *process)
{
    struct trace *trace = reader->trace;
    const char *name = process->name.size ? process->name.bytes : "";
    bool has_rank = process->rank.pid && process->rank.pid == process->id.pid;
    process->id.rank = has_rank ? process->rank.rank : UNKNOWN;
    bool is_held = selection_holds_process(&trace->selection, process->id, name);
    trace->has_selected_process |= is_held;
    process->is_left_out = !is_held && process->id.number > 0;
    for (size_t i = 0; process->highest_thread > 0 && i < reader->tracks.count; i++) {
        struct track *track = reader->tracks.items[i];
        if (track->process == process)
            track->outside = place_outside(trace, process);
    }
}

static struct process *process_numbered(struct reader *reader, uint64_t number)
{
    for (size_t i = reader->processes.count; i-- > 0;) {
        if (reader->processes.items[i]->id.number == number)
            return reader->processes.items[i];
    }
    struct process *process = NEW(struct process);
    process->id = (struct process_id){number, 0, UNKNOWN};
    process_select(reader, process);
    *vector_push(&reader->processes) = process;
    return process;
}

struct track *track_select(struct reader *reader, const struct thread_event *thread)
{
    struct track *track = NULL;
    struct process *process =
        process_numbered(reader, history_process_number(reader, thread->process));
    bool may_be_known = thread->thread <= process->highest_thread;
    process->highest_thread = MAX(process->highest_thread, thread->thread);
    for (size_t i = reader->tracks.count; may_be_known && !track && i-- > 0;) {
        struct track *candidate = reader->tracks.items[i];
        if (candidate->thread == thread->thread && candidate->process == process)
            track = candidate;
    }
    if (!track) {
        if (reader->tracks.count == MAX_LIVE_TRACKS)
            fail("%s has more than %d threads alive at once, which is Sonde's limit",
                 reader->trace->path, MAX_LIVE_TRACKS);
        track = NEW(struct track);
        track->process = process;
        track->thread = thread->thread;
        track->serial = thread->thread ? reader->tracks_seen++ : 0;
        track->last_request = track->last_prompt.request = UNKNOWN;
        track->last_pass = track->outside = place_outside(reader->trace, process);
        *vector_push(&reader->tracks) = track;
    }
    track->outside = place_outside(reader->trace, process);
    track->tid = thread->tid;
    track->name = map_number(&reader->trace->names, thread->name);
    return track;
}

void track_make_room(struct reader *reader, struct track *track)
{
    reader->open_capacity -= track->open.capacity;
    vector_push(&track->open);
    reader->open_capacity += track->open.capacity;
    if (reader->open_capacity > MAX_OPEN_SPANS)
        fail("%s has more than about %d spans open at once, which is Sonde's limit",
             reader->trace->path, MAX_OPEN_SPANS);
}

/* An engine that marks steps but no operations still gets the views of operations and layers. */
static void stand_in_for_nodes(struct reader *reader, const struct track *track,
                               const struct span *step)
{
    if (!step->finished || step->holds_nodes || step->step < STEP_EMBED ||
        step->step > STEP_LM_HEAD || (step->step == STEP_BLOCK && step->inner_steps > 0))
        return;
    struct span node = *step;
    node.kind = SPAN_NODE;
    node.is_stand_in = true;
    node.subject = node_of_step(reader, step);
    node.duration -= MIN(step->inner_steps, node.duration);
    node.off_cpu = MIN(step->off_cpu, node.duration);
    node.duration -= node.off_cpu;
    if (track->passes.count > 0)
        track_pass(track)->node_ns += node.duration;
    tell_span(&reader->of_nodes, track, &node);
}

static inline struct span *span_pop(struct track *track, bool finished)
{
    size_t depth = --track->open.count;
    struct span *span = &track->open.items[depth];
    span->finished = finished;
    span->duration = track->now - span->start;
    if (depth > 0) {
        span[-1].children += span->duration;
        span[-1].holds_nodes |= span->holds_nodes || span->kind == SPAN_NODE;
        span[-1].inner_steps += span->kind == SPAN_STEP ? span->duration : span->inner_steps;
    }
    return span;
}

const struct span *span_close(struct reader *reader, struct track *track, bool finished)
{
    if (UNLIKELY(track->unpaired > 0)) {
        track->unpaired--;
        return NULL;
    }
    if (UNLIKELY(track->open.count == 0))
        return NULL; /* it began before a fork, or in a part that is missing */
    struct span *span = span_pop(track, finished);
    if (UNLIKELY(span->kind == SPAN_LOST))
        return NULL;
    reader->trace->unfinished += !finished && !reader->is_at_present;
    if (UNLIKELY(span->kind == SPAN_STEP))
        stand_in_for_nodes(reader, track, span);
    if (span->kind == SPAN_BATCH && span->holds_nodes)
        track_pass(track)->is_untimed = false; /* an engine's own are recorded all the same */
    if (span->kind != SPAN_NODE) {
        tell_span(span->kind == SPAN_PLAIN ? &reader->of_plain_spans : &reader->of_stages, track,
                  span);
        if (span->kind == SPAN_BATCH)
            pass_end(reader, track, span);
        return span;
    }
    if (track->passes.count > 0 && finished)
        track_pass(track)->node_ns += span->duration - span->off_cpu;
    if (reader->wants_work && track->split_nodes.count < MAX_SPLIT_NODES)
        *vector_push(&track->split_nodes) =
            (struct timed_node){span->subject, span->start, span->duration};
    span->duration -= span->off_cpu;
    tell_span(&reader->of_nodes, track, span);
    return span;
}

/* Its durations hold unless the thread's time is ahead of it, or a span might be too deep. */
bool track_take_run(struct reader *reader, struct track *track, const struct block_view *block,
                    const struct span_run *run, uint64_t time_base)
{
    uint64_t from = time_base + ticks_to_ns(run->from.ticks, block->header.tick_length);
    uint64_t to = time_base + ticks_to_ns(run->to.ticks, block->header.tick_length);
    if (reader->wants_each_span || track->now > from || from > to || track->unpaired > 0 ||
        track->open.count + RUN_MOST_DEPTH > MAX_SPAN_DEPTH)
        return false;
    track->now = to;
    if (track->open.count > 0)
        track->open.items[track->open.count - 1].children += run->outermost_ns;
    reader->trace->events += 2 * (uint64_t)(run->to.spans - run->from.spans);
    if (!track->process->is_left_out)
        NOTIFY(reader, on_closed_spans, track, block->runs->groups + run->first_group, run->groups);
    return true;
}

void track_interrupt(struct reader *reader, struct track *track, uint64_t closed, uint64_t opened)
{
    for (; closed > 0 && track->open.count > 0; closed--)
        span_close(reader, track, false);
    for (opened = MIN(opened, MAX_SPAN_DEPTH); opened > 0; opened--)
        span_open(reader, track, SPAN_LOST, 0);
    vector_each (shape, &track->shapes)
        shape->version = 0;
    track->split_is_whole = false;
    track->phases.count = 0;
}

/* "main › decode › ffn", or the ends of a longer one. */
static void name_open_spans(struct trace *trace, const struct track *track)
{
    enum {
        ENOUGH_TEXT = 200,
        OUTER_NAMED = 2,
        INNER_NAMED = 4,
        LONGEST_NAME = 40
    };
    string_builder *out = &trace->left_open;
    if (out->count > ENOUGH_TEXT)
        return;
    const char *separator = out->count ? "; " : "";
    for (size_t i = 0; i < track->open.count; i++) {
        const struct span *span = &track->open.items[i];
        bool is_named = i < OUTER_NAMED || i + INNER_NAMED >= track->open.count;
        if (span->kind == SPAN_LOST || (!is_named && i > OUTER_NAMED))
            continue;
        struct text name = span->kind == SPAN_NODE ? trace->nodes.items[span->subject].name
                                                   : trace_name(trace, span->subject);
        append(out, text_of(separator));
        append(out, is_named ? text_prefix(name, LONGEST_NAME) : text_of("…"));
        separator = " › ";
    }
}

void track_end(struct reader *reader, struct track *track)
{
    if (!reader->is_at_present)
        name_open_spans(reader->trace, track);
    track_interrupt(reader, track, UINT64_MAX, 0);
    NOTIFY(reader, on_track_end, track);
    track->process->now = MAX(track->process->now, track->now);
    size_t at = 0;
    while (reader->tracks.items[at] != track)
        at++;
    reader->tracks.items[at] = reader->tracks.items[--reader->tracks.count];
    vector_each (shape, &track->shapes) {
        release(shape->output.items);
        release(shape->inputs.items);
    }
    release(track->shapes.items);
    reader->open_capacity -= track->open.capacity;
    release(track->open.items);
    release(track->split_nodes.items);
    release(track->passes.items);
    release(track->phases.items);
    release(track->charged.members.items);
    release(track);
}

void process_end(struct reader *reader, struct process *process)
{
    for (size_t i = reader->tracks.count; i-- > 0;) {
        if (reader->tracks.items[i]->process == process)
            track_end(reader, reader->tracks.items[i]);
    }
    inference_end_process(reader, process);
    struct trace *trace = reader->trace;
    if (process->slots.count > 0 && trace->recorded_processes.count < MAX_LISTED)
        *vector_push(&trace->recorded_processes) =
            (struct known_process){process->id, process->name};
    size_t at = 0;
    while (reader->processes.items[at] != process)
        at++;
    reader->processes.items[at] = reader->processes.items[--reader->processes.count];
    release(process->names.items);
    release(process->nodes.items);
    release(process->models.items);
    release(process->requests.items);
    release(process->slots.items);
    release(process);
}
