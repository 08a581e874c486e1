/* A trace as analyses see it: spans paired, ids resolved, times in nanoseconds since the start.
 *
 * It is read once, front to back, and told to observers. What stays in memory is the dictionary and
 * the open spans of living threads, however long the trace is. Each thread's events come in order;
 * those of different threads come in turns. */
#ifndef TOOL_MODEL_TRACE_H
#define TOOL_MODEL_TRACE_H

#include "core/format/events.h"
#include "core/format/steps.h"
#include "tool/base/map.h"
#include "tool/model/history.h"
#include "tool/model/off_cpu.h"
#include "tool/model/selection.h"
#include "tool/trace/blocks.h"

/* Names and nodes are numbered across all processes. Number 0 stands for an unknown one. */
struct graph_node {
    struct text name;
    struct text op;
    struct text weight;
    struct text role; /* the weight without its layer: "ffn_up" for "blk.3.ffn_up.weight" */
    struct text weight_type;
    struct text backend;
    int64_t layer;
    struct text parameters; /* in words, under --tensors */
    uint16_t model;         /* 0 if the trace does not say */
    struct text label;      /* the role, as people are shown it */
};

struct shape {
    uint64_t version; /* 0 while it is not known; then different for each shape */
    int64_t flops;
    int64_t bytes;
    int64_t parameters; /* of its weight */
    int64_t weight_bytes;
    int64_t dimensions[4]; /* of the output; 0 if they are not known */
    string_builder output; /* "f32[576,1]", innermost dimension first */
    string_builder inputs;
};

enum span_kind {
    SPAN_PLAIN,
    SPAN_STAGE,
    SPAN_BATCH,
    SPAN_SPLIT,
    SPAN_STEP,
    SPAN_NODE,
    SPAN_LOST
};

struct span {
    enum span_kind kind;
    enum stage stage;
    uint32_t subject; /* a node for SPAN_NODE, else a name */
    bool finished;
    bool holds_nodes;
    bool has_failed; /* a batch, by its status */
    uint8_t step;    /* enum step, and its layer */
    int32_t layer;
    bool is_range;    /* it is nobody's child, since it may overlap any span */
    bool is_stand_in; /* a node that stands for a step */
    struct place place;
    uint64_t start;
    uint64_t duration;    /* if unfinished, until the thread's last event */
    uint64_t children;    /* of the duration */
    uint64_t inner_steps; /* of the duration too */
    /* Time in it that is no operation's. A node's duration is without it, and any other's with. */
    uint64_t off_cpu;
};

struct timed_section {
    uint32_t name;
    uint64_t duration;
};

/* All faults of one kind, by the first. */
struct fault_total {
    struct fault_event first;
    struct place place;
    int64_t request; /* or UNKNOWN */
    struct process_id process;
    uint64_t time;
    uint64_t count;
};

struct timed_node {
    uint32_t node;
    uint64_t start;
    uint64_t duration;
};

struct model_id {
    uint32_t recorded; /* in its process's dictionary */
    uint16_t id;
    /* How this copy is recorded, which may differ from others of the same model. */
    bool host_time;
    uint64_t steps_left_out;
};

struct request_number {
    uint64_t recorded; /* by its process */
    uint64_t number;
    bool is_set;
    bool is_taken;
};

struct process {
    struct process_id id;
    struct text name;
    struct rank_event rank; /* the last in its dictionary, which may be its parent's */
    bool is_left_out;       /* by the selection: observers hear nothing of what it does */
    uint64_t parent;        /* its pid */
    uint64_t now;           /* of its latest thread to end */
    bool has_exited;        /* unlike one that the trace ends in */
    bool has_clients;
    uint32_t serving; /* the context whose slots it gives them, or 0 */
    /* Its latest loads and warm-ups, with no request between them. The first begin with it. */
    bool is_loading;
    uint64_t load_began;
    uint64_t load_ended;
    uint64_t highest_thread;
    struct stop stop;
    uint64_t dropped;
    uint64_t cut;
    uint64_t overwritten;
    uint64_t definitions;
    uint64_t restated;      /* how many of those are about to come again */
    VECTOR(uint32_t) names; /* by id */
    VECTOR(uint32_t) nodes;
    VECTOR(struct model_id) models;
    VECTOR(struct request_number) requests;
    VECTOR(uint32_t) slots;
};

/* Where the host was when it asked a device for work. */
struct launch {
    struct place place;
    /* When its call began, by the devices' clock, which may be a microsecond off the thread's. */
    uint64_t time;
    /* A moment in that call by the thread's own clock. This says which of its spans it lies in. */
    uint64_t recorded;
    uint32_t thread; /* its serial */
    uint32_t name;
    uint32_t span;     /* the name of the innermost, or 0 */
    uint32_t node;     /* or 0 */
    uint32_t graph;    /* for ties.c: the nodes of a captured graph, or 0 */
    bool is_in_split;  /* of a ggml graph */
    bool is_queued;    /* that node has no span: the device's time is all of its time */
    bool is_handover;  /* within a stage that times a copy or a wait between backends */
    bool must_execute; /* unlike a graph, which may be empty */
};

/* A kernel or a copy that a device ran, or a wait for one. */
struct execution {
    enum event_kind kind;
    uint32_t name;
    uint32_t runtime; /* a name too */
    uint64_t process;
    uint64_t agent;
    uint64_t queue;
    int64_t start; /* UNKNOWN, and then the duration too, if the device did not time it */
    int64_t duration;
    uint64_t own_ns; /* what counts for its node: where queued nodes' work overlaps, only once */
    uint64_t graph_node;  /* its number in a captured graph + 1, or 0 */
    uint32_t misfit_node; /* the node that its name does not fit, or 0 */
    int64_t bytes;
    int64_t grid[3]; /* 0 if they are not known */
    int64_t workgroup[3];
    bool is_enqueued; /* else its launch has no time, and may be nowhere */
    struct launch launch;
};

/* A request in a pass. */
struct member {
    uint32_t slot;
    uint64_t request;
    uint64_t prompt_tokens;
};

/* Whom a pass's time is charged to, which also holds for the wait for its results. */
struct last_pass {
    VECTOR(struct member) members;
    uint64_t tokens;
    uint64_t prompt_tokens;
    enum model_role role; /* of a helper; else 0 */
};

/* A thread. Thread 0 is its process as a whole. */
struct track {
    struct process *process;
    uint64_t thread;
    uint64_t tid;
    uint32_t name;
    uint64_t serial; /* from 0, in the order of appearance */
    uint64_t now;
    VECTOR(struct span) open;
    uint64_t pauses;
    size_t unpaired;             /* open spans past the limit on depth */
    VECTOR(struct shape) shapes; /* by node */
    VECTOR(struct timed_node) split_nodes;
    bool split_is_whole;
    struct off_cpu off_cpu;     /* by its last such event */
    VECTOR(struct pass) passes; /* that are open, the innermost last */
    struct place last_pass;
    struct place outside;                /* of all spans */
    uint64_t prompt;                     /* the last that it tokenized */
    VECTOR(struct timed_section) phases; /* of the iteration that is coming */

    /* For the accounts of requests. */
    uint64_t client; /* that it is serving, or 0 */
    uint32_t sampling_slot;
    uint64_t busy_ns; /* in all its passes so far */
    struct last_pass charged;
    int64_t last_request;
    struct blocker last_prompt; /* with the time of its passes so far */
    uint64_t last_prompt_ended;
};

struct event {
    enum event_kind kind;
    uint32_t subject; /* a name or a node, as the schema says */
    const union event_fields *fields;
    uint64_t tick_length;
    struct place place; /* that of its request, if it names one outside any pass */

    /* These are of the events that name a request, and the first of rows of values too. */
    int64_t request_number;        /* or UNKNOWN. The one in its fields is its process's own. */
    int64_t position;              /* of logits, or UNKNOWN */
    const struct request *request; /* NULL for none, or one that has not begun */
    uint32_t slot;                 /* its context and sequence, from 1; 0 for none */
    uint64_t prompt;               /* the text that is being tokenized, from 1 */
    bool is_checkpoint;            /* a slot is saved or restored for the request that has it */
    bool begins_pass;              /* a step, of an engine that marks no passes */
};

/* One worker's time in one node. */
struct work {
    struct place place;
    uint32_t node;
    uint64_t worker;
    uint64_t work;
    uint64_t wait;
    const struct track *track; /* the graph's, which has the node's own times: */
    uint64_t start;
    uint64_t duration;
};

typedef void span_hook(void *state, const struct track *track, const struct span *span);

/* Any of the functions may be NULL. What they are given is valid during the call. */
struct observer {
    void *state;
    /* Every event of a thread, at `track->now`, after the span that it ends. */
    void (*on_event)(void *state, const struct track *track, const struct event *event);
    /* Only the instants, progress points, counters and flows, which is much faster. */
    void (*on_mark)(void *state, const struct track *track, const struct event *event);
    /* When a span ends, or proves unfinished. `track->open` then holds the spans around it. */
    span_hook *on_span;
    /* Takes most plain spans in place of on_span, many at a time and in no order, which is much
     * faster. They have finished, and lie at track_place(). track_name() gives their names. */
    void (*on_closed_spans)(void *state, const struct track *track,
                            const struct closed_spans *groups, size_t count);
    /* As on_span without plain spans, which is much faster: stages, steps, batches and splits. */
    span_hook *on_stage;
    span_hook *on_node;
    /* After on_span, for a batch that succeeded. It is track_pass(). */
    void (*on_batch)(void *state, const struct track *track, const struct span *span);
    /* Its phases are in the track. */
    void (*on_iteration)(void *state, const struct track *track, const struct event *event);
    /* The values, dumps and experts of nodes. */
    void (*on_values)(void *state, const struct track *track, const struct event *event);
    /* Each event of the kinds in `kinds`, a list that ends with 0. Much faster than
     * on_event, but not for the kinds that only open and close plain spans and nodes. */
    void (*on_kind)(void *state, const struct track *track, const struct event *event);
    const enum event_kind *kinds;
    /* Before the track is freed. */
    void (*on_track_end)(void *state, const struct track *track);
    void (*on_token)(void *state, const struct token *token);
    /* Once for each request, after its last token. */
    void (*on_request)(void *state, const struct request *request);
    /* A tokenized text is read by the request of the part that comes next, or by none: then
     * the request is NULL, and the track may be. */
    void (*on_prompt)(void *state, const struct track *track, uint64_t prompt,
                      const struct request *request);
    void (*on_work)(void *state, const struct work *work);
    /* A node whose work went to a device. Its executions come later. */
    void (*on_queued)(void *state, const struct track *track, uint32_t node);
    /* As soon as its launch has been read too, and so in no particular order. */
    void (*on_execution)(void *state, const struct execution *execution);
    /* After each block of the file. */
    void (*on_block)(void *state);
};

struct known_process {
    struct process_id id;
    struct text name;
};

struct trace {
    const char *path;
    VECTOR(struct observer) observers;
    struct follower follower; /* zeroed, unless the file is still being written */
    struct selection selection;
    bool omits_shapes;     /* which no observer wants, and are most of the work of some readings */
    struct reader *reader; /* while it is being read */

    struct map names;
    VECTOR(struct graph_node) nodes;
    VECTOR(struct model *) models; /* by id */
    int64_t models_run;
    uint64_t requests;
    uint64_t first_request; /* the lowest number among those */
    uint64_t selected_requests;
    uint64_t in_flight; /* requests and waiting clients, where a running recording was read to */
    VECTOR(struct known_process) recorded_processes; /* the first of those that ran a model */
    bool has_selected_process;
    VECTOR(struct library_event) libraries;
    VECTOR(struct notice_event) notices;
    VECTOR(struct setting_event) settings;
    struct map weight_keys;
    VECTOR(struct weight_event) weights; /* their `model` is an id here */
    VECTOR(struct fault_total) faults;
    string_builder left_open; /* the names of the spans that the first few threads ended in */
    struct recording_event recording; /* zeroed if the trace lacks it */
    struct exit_event exit;           /* UNKNOWN if the trace lacks it */

    struct file_state file;
    struct history history;
    uint64_t events; /* that the program raised */
    uint64_t dropped;
    uint64_t cut;
    uint64_t overwritten;
    uint64_t pauses; /* that the busiest thread saw */
    uint64_t
        loose_ends; /* notices of pauses, and of processes that were not recorded to their end */
    uint64_t unfinished;
    uint64_t failed_batches;
    uint64_t experiments;
    uint64_t unexecuted;      /* work that was enqueued, and has no execution */
    uint64_t unreported_from; /* in a cut trace, the first token whose kernels it lacks, + 1 */
    struct launch first_unexecuted;
    uint64_t context_switches; /* in an old trace, as between a draft model and its target */
    uint64_t too_deep;
    uint64_t unknown_events;
    uint64_t malformed_blocks;
    uint64_t processes;
    uint64_t workers; /* the most in any split */
    uint64_t dry_run_ns;
    uint64_t duration;
};

struct trace *trace_new(const char *path);

/* For a second reading, of the same selection and the same part of a running recording. */
struct trace *trace_again(const struct trace *first);
void trace_observe(struct trace *trace, struct observer observer);

/* Fails only if the file cannot be read at all. */
void trace_read(struct trace *trace);

/* The `number` of a request that is still waiting for a slot. */
#define NO_NUMBER_YET UINT64_MAX

static inline struct text trace_name(const struct trace *trace, uint32_t name)
{
    return trace->names.keys.items[name];
}

static inline bool trace_is_damaged(const struct trace *trace)
{
    return trace->file.damaged_bytes > 0 || trace->malformed_blocks > 0;
}

/* Whether every event that the program raised is there, so that counts must balance. */
static inline bool trace_is_whole(const struct trace *trace)
{
    return trace->file.has_end && !trace_is_damaged(trace) && trace->loose_ends == 0 &&
           trace->dropped + trace->overwritten + trace->pauses == 0;
}

/* Whether a program that died of this signal was only told to stop. */
bool is_request_to_stop(int64_t signal);

/* From its start to its end. */
static inline uint64_t span_elapsed(const struct span *span)
{
    return span->duration + (span->kind == SPAN_NODE ? span->off_cpu : 0);
}

/* Without the time that is no operation's. */
static inline uint64_t span_running(const struct span *span)
{
    return span_elapsed(span) - span->off_cpu;
}

/* Whether a `work` event stands for a split that the sample of the workers' waits left out. In
 * a recording without waits, the event has no unit. */
static inline bool work_is_untimed(const struct work_event *work)
{
    return work->workers > 1 && work->wait.count == 0 && work->unit > 0;
}

/* How long the worker of a `work` event waited, in all of its nodes. */
static inline double work_wait_ns(const struct event *event)
{
    const struct work_event *work = &event->fields->work;
    double units = (double)work->waited;
    for (size_t i = 0; i < work->wait.count; i++)
        units += (double)work->wait.items[i];
    return units * (double)work->unit * (double)event->tick_length / 0x1p32;
}

/* Of the innermost open span. */
static inline struct place track_place(const struct track *track)
{
    return track->open.count ? track->open.items[track->open.count - 1].place : track->outside;
}

/* By its id in the process's dictionary. */
static inline uint32_t track_name(const struct track *track, uint32_t id)
{
    return id < track->process->names.count ? track->process->names.items[id] : 0;
}

/* The innermost, or NULL. */
static inline struct pass *track_pass(const struct track *track)
{
    return track->passes.count ? &track->passes.items[track->passes.count - 1] : NULL;
}

static inline bool track_is_in_stage(const struct track *track, enum stage stage)
{
    vector_each (outer, &track->open) {
        if (outer->stage == stage)
            return true;
    }
    return false;
}

/* A model, or warming it up. */
static inline bool track_is_loading(const struct track *track)
{
    return track_is_in_stage(track, STAGE_LOAD) || track_place(track).phase == PHASE_WARMUP;
}

/* A batch that fails or never ends makes no token, so its nodes belong to no phase. */
static inline enum phase phase_of_work(const struct span *batch)
{
    return (batch->finished && !batch->has_failed) || batch->place.phase == PHASE_WARMUP
               ? batch->place.phase
               : PHASE_OTHER;
}

/* Of the innermost span that is no node, or 0. */
static inline uint32_t track_span_name(const struct track *track)
{
    for (size_t i = track->open.count; i-- > 0;) {
        if (track->open.items[i].kind != SPAN_NODE)
            return track->open.items[i].subject;
    }
    return 0;
}

/* NULL if it is not known. */
static inline const struct shape *track_shape(const struct track *track, uint32_t node)
{
    return node < track->shapes.count && track->shapes.items[node].version
               ? &track->shapes.items[node]
               : NULL;
}

/* Gives an event's texts a life of their own. */
void keep_texts(enum event_kind kind, void *fields);
void release_texts(enum event_kind kind, void *fields);

static inline uint64_t trace_faults(const struct trace *trace, bool warnings)
{
    uint64_t count = 0;
    vector_each (total, &trace->faults)
        count += (total->first.is_warning != 0) == warnings ? total->count : 0;
    return count;
}

/* "MUL_MAT ffn_up" */
const char *op_label(const struct graph_node *node);

static inline bool trace_holds_request(const struct trace *trace, uint64_t number)
{
    return range_holds(trace->selection.requests, (int64_t)number);
}

/* For id 0, one of which nothing is known. */
static inline const struct model *trace_model(const struct trace *trace, uint16_t id)
{
    return trace->models.items[id];
}

typedef VECTOR(const struct model *) models;

/* Those that computed, beyond a warm-up, for what the selection holds; by number. */
models trace_models_used(const struct trace *trace);

/* How many of those answered requests of their own. */
size_t trace_leaders(const struct trace *trace);

/* The one that a report is headed by. */
const struct model *trace_main_model(const struct trace *trace);

/* Those that are the model's, or that name no model. */
typedef VECTOR(struct setting_event) setting_list;
setting_list trace_settings(const struct trace *trace, const struct model *model);

/* NULL if it was not hashed. */
const struct weight_event *trace_weight(const struct trace *trace, const struct model *model,
                                        struct text name);

/* After the reading: if the selection holds nothing, a message that says what there is. Else NULL.
 */
const char *trace_selection_problem(const struct trace *trace);

/* Fails with that message. */
void trace_require_selected(const struct trace *trace);

#endif
