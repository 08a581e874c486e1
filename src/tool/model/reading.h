/* What the parts of the reader share. */
#ifndef TOOL_MODEL_READING_H
#define TOOL_MODEL_READING_H

#include "core/format/payload.h"
#include "tool/model/trace.h"

/* Far above real use. They bound what a forged file can make the reader hold. */
enum {
    MAX_SPAN_DEPTH = 1 << 16,
    MAX_OPEN_SPANS = 1 << 20, /* of all threads, by the room that they have taken */
    MAX_DEFINED_BYTES = 64 << 20,
    MAX_LIVE_TRACKS = 1 << 16,
    MAX_SPLIT_NODES = 1 << 20,
    MAX_PHASES = 1 << 10,
    MAX_SETTINGS = 1 << 10,
    MAX_LISTED = 64, /* processes, libraries, notices and kinds of fault */
};

struct inference;
struct launches;
struct ties;
struct parts;

/* Spans are too many to ask every observer whether it has the hook. */
struct listener {
    span_hook *hook;
    void *state;
};
typedef VECTOR(struct listener) listeners;

struct reader {
    struct trace *trace;
    VECTOR(struct process *) processes; /* living ones */
    VECTOR(struct track *) tracks;
    uint64_t tracks_seen;
    uint64_t shapes_seen;
    size_t open_capacity;
    size_t defined_bytes;
    struct map node_keys;
    struct map model_files;
    struct inference *inference;
    struct launches *launches; /* NULL until there are any */
    struct ties *ties;         /* NULL until a node has work on a device */
    struct parts *parts;
    uint64_t accounts_in_part;
    bool is_silent; /* it has no observers for a while: see history.h */
    listeners of_plain_spans;
    listeners of_stages;
    listeners of_nodes;
    bool is_at_present; /* all of a running recording has been read, and what is open goes on */
    bool wants_events;
    bool wants_each_span; /* by itself, so that no run of them can be stepped over */
    bool wants_work;
    bool wants_kind[EVENT_KIND_LIMIT];
    struct list_space lists;
};

#define NOTIFY(reader, hook, ...)                                                    \
    for (const struct observer *observer_ = (reader)->trace->observers.items,        \
                               *end_ = observer_ + (reader)->trace->observers.count; \
         observer_ != end_; observer_++)                                             \
        if (observer_->hook)                                                         \
    observer_->hook(observer_->state, __VA_ARGS__)

static inline void tell_span(const listeners *list, const struct track *track,
                             const struct span *span)
{
    if (UNLIKELY(track->process->is_left_out))
        return;
    vector_each (listener, list)
        listener->hook(listener->state, track, span);
}

/* reader.c: after the trace's observers have changed. */
void reader_enlist(struct reader *reader);

/* parts.c. For any other trace, the first two only read its file. */
struct block_reader *history_open(struct reader *reader);
bool history_next_block(struct reader *reader, struct block_reader *blocks,
                        struct block_view *block);
void history_follow_part(struct reader *reader, const struct part_event *event);
void history_follow_sums(struct reader *reader, const struct track *track, struct event *event);
/* Returns false unless it is a finding of a part that has been reduced. */
bool history_takes_notice(struct reader *reader, const struct notice_event *notice);
uint64_t history_process_number(struct reader *reader, uint64_t recorded);
void history_finish(struct reader *reader);

/* account_events.c */
void account_follow(struct reader *reader, const struct track *track,
                    const struct account_event *event);

/* tracks.c */
struct track *track_select(struct reader *reader, const struct thread_event *thread);
void track_make_room(struct reader *reader, struct track *track); /* for one more open span */
void track_end(struct reader *reader, struct track *track);
/* After its pid, name or rank has changed. */
void process_select(struct reader *reader, struct process *process);
void process_end(struct reader *reader, struct process *process);
/* Events are missing: what is open will not be seen to end, and shapes may have changed. */
void track_interrupt(struct reader *reader, struct track *track, uint64_t closed, uint64_t opened);

static inline struct span *span_open(struct reader *reader, struct track *track,
                                     enum span_kind kind, uint32_t subject)
{
    size_t depth = track->open.count;
    if (UNLIKELY(depth == track->open.capacity)) {
        if (depth >= MAX_SPAN_DEPTH) {
            track->unpaired++;
            reader->trace->too_deep++;
            return NULL;
        }
        track_make_room(reader, track);
    }
    track->open.count = depth + 1;
    struct span *span = &track->open.items[depth];
    *span = (struct span){.kind = kind,
                          .subject = subject,
                          .place = depth ? span[-1].place : track->outside,
                          .start = track->now};
    return span;
}

/* Returns the span, valid until the next one opens, or NULL if none was open. */
const struct span *span_close(struct reader *reader, struct track *track, bool finished);

/* Follows all events of a run at once. Returns false if they must be followed one by one. */
bool track_take_run(struct reader *reader, struct track *track, const struct block_view *block,
                    const struct span_run *run, uint64_t time_base);

/* definitions.c */
void define(struct reader *reader, struct process *process, uint32_t tag, struct text payload,
            const union event_fields *fields);

/* Numbers events by their fields. */
uint32_t map_number_of_event(struct map *map, enum event_kind kind, const void *fields);
void keep_recording(struct trace *trace, const struct recording_event *recording);
void keep_notice(struct trace *trace, const struct notice_event *notice);
void keep_fault(struct trace *trace, const struct track *track, const struct event *event);

/* The node that stands for a whole step. */
uint32_t node_of_step(struct reader *reader, const struct span *step);

/* off_cpu_events.c: for `system`, `stopped` and `off_cpu` events. */
void off_cpu_follow(const struct trace *trace, struct track *track, const struct event *event);

/* graphs.c */
void keep_shape(struct reader *reader, struct track *track, uint32_t node,
                const struct shape_event *event);
void share_out_work(struct reader *reader, const struct track *track,
                    const struct work_event *event, uint64_t tick_length);

/* slots.c */
void context_define(struct reader *reader, struct process *process,
                    const struct context_event *event);

/* launches.c */
void launches_follow(struct reader *reader, const struct track *track, const struct event *event);
void launches_finish(struct reader *reader);

/* ties.c. A graph has the number 0 if there is no room for it. */
uint32_t ties_number_graph(struct reader *reader, const uint32_t *nodes, size_t count);
void ties_settle(struct reader *reader, struct execution *execution);

/* models.c */
void models_begin(struct trace *trace);
void model_define(struct reader *reader, struct process *process, uint32_t id,
                  const struct model_event *event);

/* By its id in the process's dictionary. */
struct model *process_model(const struct trace *trace, const struct process *process, uint64_t id);
/* The same, which takes on the way in which this copy is recorded. */
struct model *model_of_pass(const struct trace *trace, const struct process *process, uint64_t id);
void model_computes(struct trace *trace, struct model *model, enum phase phase, bool leads);
void weight_define(struct reader *reader, const struct process *process,
                   struct weight_event weight);

#endif
