/* Ties each execution on a device to the place where the host asked for it.
 *
 * The two are recorded by different threads, so either may be read first, and one launch may have
 * many executions. They meet in a table of two generations: when the younger is full, the older is
 * forgotten. A recording's threads are never that far apart unless events are being dropped. */
#include <inttypes.h>

#include "core/hash.h"
#include "tool/base/units.h"
#include "tool/model/reading.h"

enum {
    GENERATION = 1 << 17,
    SLOTS = 2 * GENERATION,
    NEIGHBOURS = 64,
    MAX_HELD = 1 << 12
};

struct key {
    uint64_t process;
    uint64_t runtime;
    uint64_t correlation;
};

struct meeting {
    struct key key;
    struct launch launch;
    bool has_launch;
    bool has_execution;
    uint32_t waiting; /* the last execution that came early, + 1 */
};

struct early {
    struct execution execution;
    uint32_t before; /* + 1 */
};

struct generation {
    uint32_t *slots; /* a meeting's index + 1 */
    VECTOR(struct meeting) meetings;
    VECTOR(struct early) early;
};

typedef VECTOR(uint32_t) numbers;

struct held {
    struct key key;
    struct launch launch;
    uint64_t order;
    numbers graph; /* the orders of a captured graph's nodes, each + 1 */
};

/* A thread's open split. A node is named only when the backend has moved on from it, since only
 * then is it known what was fused with it. Its launches are held until then. */
struct split {
    VECTOR(uint32_t) nodes; /* by order */
    VECTOR(struct held) held;
    numbers graph; /* for the next launch */
};

struct launches {
    struct generation generations[2]; /* the younger first */
    VECTOR(struct split) splits;      /* by thread */
    uint64_t orphans;                 /* executions whose launch is not known */
    uint64_t unanswered;              /* launches whose execution is not known */
    uint64_t unanswered_token;        /* the first with queued nodes that have no execution, + 1 */
    bool has_forgotten;               /* for lack of room */
};

/* Correlations mostly count up, so those that follow each other share a line of the caches. */
static uint32_t *slot_of(const struct generation *generation, struct key key)
{
    struct key group = {key.process, key.runtime, key.correlation / NEIGHBOURS};
    for (uint64_t at = hash_bytes(&group, sizeof group) + key.correlation % NEIGHBOURS;;
         at += NEIGHBOURS + 1) {
        uint32_t *slot = &generation->slots[at % SLOTS];
        if (!*slot || memcmp(&generation->meetings.items[*slot - 1].key, &key, sizeof key) == 0)
            return slot;
    }
}

static void tell(struct reader *reader, struct execution *execution)
{
    ties_settle(reader, execution);
    NOTIFY(reader, on_execution, execution);
}

static void tell_waiting(struct reader *reader, struct generation *home, struct meeting *meeting)
{
    for (; meeting->waiting; meeting->waiting = home->early.items[meeting->waiting - 1].before) {
        struct execution *execution = &home->early.items[meeting->waiting - 1].execution;
        execution->is_enqueued = meeting->has_launch;
        if (meeting->has_launch)
            execution->launch = meeting->launch;
        reader->launches->orphans +=
            !meeting->has_launch && execution->kind != EVENT_SYNCHRONISATION;
        tell(reader, execution);
    }
}

static void note_if_unexecuted(struct trace *trace, const struct meeting *meeting)
{
    if (meeting->has_launch && meeting->launch.must_execute && !meeting->has_execution &&
        (trace->unexecuted++ == 0 || meeting->launch.time < trace->first_unexecuted.time))
        trace->first_unexecuted = meeting->launch;
}

static void note_unanswered(struct launches *launches, const struct launch *launch)
{
    launches->unanswered++;
    uint64_t token = launch->is_queued ? (uint64_t)(launch->place.token + 1) : 0;
    if (token && (!launches->unanswered_token || token < launches->unanswered_token))
        launches->unanswered_token = token;
}

static void age(struct reader *reader)
{
    struct generation *generations = reader->launches->generations;
    struct generation old = generations[1];
    vector_each (meeting, &old.meetings) {
        tell_waiting(reader, &old, meeting);
        note_if_unexecuted(reader->trace, meeting);
        if (meeting->has_launch && !meeting->has_execution)
            note_unanswered(reader->launches, &meeting->launch);
    }
    memset(old.slots, 0, SLOTS * sizeof *old.slots);
    old.meetings.count = old.early.count = 0;
    generations[1] = generations[0];
    generations[0] = old;
}

static struct meeting *meeting_of(struct reader *reader, struct key key, struct generation **home)
{
    struct generation *young = reader->launches->generations;
    if (young->meetings.count == GENERATION ||
        young[0].early.count + young[1].early.count >= GENERATION) {
        reader->launches->has_forgotten |= young[1].meetings.count > 0;
        age(reader);
    }
    for (*home = young; *home < young + 2; ++*home) {
        uint32_t found = *slot_of(*home, key);
        if (found)
            return &(*home)->meetings.items[found - 1];
    }
    *home = young;
    uint32_t *slot = slot_of(young, key);
    struct meeting *meeting = vector_push(&young->meetings);
    *meeting = (struct meeting){.key = key};
    *slot = (uint32_t)young->meetings.count;
    return meeting;
}

static void publish(struct reader *reader, struct key key, struct launch launch)
{
    struct generation *home = NULL;
    struct meeting *meeting = meeting_of(reader, key, &home);
    note_if_unexecuted(reader->trace, meeting); /* its number is being used again */
    meeting->launch = launch;
    meeting->has_launch = true;
    meeting->has_execution = meeting->waiting != 0;
    tell_waiting(reader, home, meeting);
}

static uint32_t node_at(const struct split *split, uint64_t order)
{
    return order < split->nodes.count ? split->nodes.items[order] : 0;
}

static void publish_held(struct reader *reader, struct split *split)
{
    vector_each (held, &split->held) {
        struct launch *launch = &held->launch;
        vector_each (item, &held->graph)
            *item = node_at(split, *item - 1ULL);
        if (held->graph.count > 0)
            launch->graph = ties_number_graph(reader, held->graph.items, held->graph.count);
        launch->node = held->graph.count > 0 ? 0 : node_at(split, held->order);
        launch->is_queued = launch->node || launch->graph;
        release(held->graph.items);
        publish(reader, held->key, held->launch);
    }
    split->held.count = 0;
}

static uint32_t open_node(struct reader *reader, const struct track *track)
{
    for (size_t i = track->open.count; i-- > 0;) {
        const struct span *span = &track->open.items[i];
        if (span->kind == SPAN_NODE)
            return span->subject;
        if (span->kind == SPAN_STEP && span->step >= STEP_EMBED && span->step <= STEP_LM_HEAD)
            return node_of_step(reader, span);
    }
    return 0;
}

static bool is_in_split(const struct track *track)
{
    vector_each (span, &track->open) {
        if (span->kind == SPAN_SPLIT)
            return true;
    }
    return false;
}

static struct launch launch_here(struct reader *reader, const struct track *track, uint32_t name)
{
    return (struct launch){
        .place = track_place(track),
        .recorded = track->now,
        .thread = (uint32_t)track->serial,
        .name = name,
        .span = track_span_name(track),
        .node = open_node(reader, track),
        .is_in_split = is_in_split(track),
        .is_handover = track_is_in_stage(track, STAGE_COPY) || track_is_in_stage(track, STAGE_SYNC),
    };
}

static struct key key_of(struct reader *reader, const struct track *track, struct text runtime,
                         uint64_t correlation)
{
    return (struct key){track->process->id.number, map_number(&reader->trace->names, runtime),
                        correlation};
}

static uint64_t time_before(const struct track *track, int64_t age_ns)
{
    return track->now - MIN((uint64_t)MAX(age_ns, 0), track->now);
}

static void enqueue(struct reader *reader, const struct track *track, struct split *split,
                    const struct event *event)
{
    const struct enqueue_event *fields = &event->fields->enqueue;
    struct held held = {key_of(reader, track, fields->runtime, fields->correlation),
                        launch_here(reader, track, event->subject), (uint64_t)fields->order};
    held.launch.time = time_before(track, fields->age_ns);
    held.launch.must_execute = fields->executions > 0;
    /* Without its list, which may have been dropped, a graph is not all for its last node. */
    if (fields->order < 0 || (fields->graph_launch > 0 && split->graph.count == 0)) {
        split->graph.count = 0;
        publish(reader, held.key, held.launch);
        return;
    }
    if (fields->graph_launch > 0) {
        held.graph = split->graph;
        split->graph = (numbers){0};
    }
    *vector_push(&split->held) = held;
    if (held.order < split->nodes.count || split->held.count == MAX_HELD)
        publish_held(reader, split);
}

static void list_graph_nodes(struct split *split, const struct graph_nodes_event *event)
{
    for (size_t i = 0; i < event->orders.count && event->first < EVENT_MAX_GRAPH_NODES; i++) {
        int64_t order = event->orders.items[i];
        *vector_at(&split->graph, event->first + i) =
            order >= 0 && order < MAX_SPLIT_NODES ? (uint32_t)order + 1 : 0;
    }
}

static void copy_axes(int64_t to[3], struct list from)
{
    for (size_t i = 0; from.count == 3 && i < 3; i++)
        to[i] = from.items[i];
}

static void execute(struct reader *reader, const struct track *track, const struct event *event)
{
    const struct synchronisation_event *common = &event->fields->synchronisation;
    struct key key = key_of(reader, track, common->runtime, common->correlation);
    bool is_timed = common->age_ns >= 0 && common->duration_ns >= 0;
    struct execution execution = {
        .kind = event->kind,
        .name = event->subject,
        .runtime = (uint32_t)key.runtime,
        .process = key.process,
        .agent = common->agent,
        .queue = common->queue,
        .start = is_timed ? (int64_t)(time_before(track, common->age_ns) & INT64_MAX) : UNKNOWN,
        .duration = is_timed ? common->duration_ns : UNKNOWN,
        .bytes = event->kind == EVENT_COPY ? event->fields->copy.bytes : UNKNOWN,
        .launch.place = track->outside,
    };
    if (event->kind == EVENT_COPY)
        execution.graph_node = event->fields->copy.graph_node;
    if (event->kind == EVENT_KERNEL_EXECUTION) {
        execution.graph_node = event->fields->kernel_execution.graph_node;
        copy_axes(execution.grid, event->fields->kernel_execution.grid_size);
        copy_axes(execution.workgroup, event->fields->kernel_execution.workgroup_size);
    }
    if (key.correlation == 0) {
        execution.launch = launch_here(reader, track, event->subject);
        tell(reader, &execution);
        return;
    }
    struct generation *home = NULL;
    struct meeting *meeting = meeting_of(reader, key, &home);
    meeting->has_execution = true;
    if (meeting->has_launch) {
        execution.is_enqueued = true;
        execution.launch = meeting->launch;
        tell(reader, &execution);
    } else {
        *vector_push(&home->early) = (struct early){execution, meeting->waiting};
        meeting->waiting = (uint32_t)home->early.count;
    }
}

void launches_follow(struct reader *reader, const struct track *track, const struct event *event)
{
    if (!reader->launches && event->kind == EVENT_SPLIT)
        return;
    if (!reader->launches) {
        reader->launches = NEW(struct launches);
        for (int i = 0; i < 2; i++)
            reader->launches->generations[i].slots = allocate(SLOTS, sizeof(uint32_t));
    }
    struct split *split = vector_at(&reader->launches->splits, track->serial);
    if (event->kind == EVENT_SPLIT) {
        publish_held(reader, split);
        split->nodes.count = split->graph.count = 0;
    } else if (event->kind == EVENT_NODE_QUEUED) {
        if (event->fields->node_queued.order < MAX_SPLIT_NODES)
            *vector_at(&split->nodes, event->fields->node_queued.order) = event->subject;
        if (!track->process->is_left_out)
            NOTIFY(reader, on_queued, track, event->subject);
        publish_held(reader, split);
    } else if (event->kind == EVENT_GRAPH_NODES) {
        list_graph_nodes(split, &event->fields->graph_nodes);
    } else if (event->kind == EVENT_ENQUEUE) {
        enqueue(reader, track, split, event);
    } else {
        execute(reader, track, event);
    }
}

static void tell_orphans(struct reader *reader)
{
    keep_notice(reader->trace,
                &(struct notice_event){
                    text_of("untied-kernels"), false,
                    text_of(format("No launch was found for %s of work on a device, so no "
                                   "operation has that time.",
                                   show_plural(reader->launches->orphans, "piece"))),
                    text_of("Sonde remembers about 130,000 launches at a time, and more than that "
                            "came between a launch and its work. Profile fewer steps.")});
}

static void tell_unreported(struct reader *reader)
{
    uint64_t token = (reader->trace->unreported_from = reader->launches->unanswered_token) - 1;
    keep_notice(reader->trace,
                &(struct notice_event){
                    text_of("kernels-missing"), false,
                    text_of(format("The trace ends before the device had reported the kernels from "
                                   "token %" PRIu64 " on. Those tokens' ops count without their "
                                   "time, so times are too low and rates too high.",
                                   token)),
                    text_of("Leave those tokens out with --tokens.")});
}

void launches_finish(struct reader *reader)
{
    if (!reader->launches)
        return;
    vector_each (split, &reader->launches->splits)
        publish_held(reader, split);
    age(reader);
    age(reader);
    const struct trace *trace = reader->trace;
    bool has_all = trace->dropped + trace->overwritten + trace->pauses == 0;
    if (has_all && reader->launches->unanswered_token && !reader->launches->orphans &&
        (!trace->file.has_end || trace->exit.signal > 0))
        tell_unreported(reader);
    if (reader->launches->has_forgotten && reader->launches->orphans > 0 &&
        reader->launches->unanswered > 0 && has_all)
        tell_orphans(reader);
    /* A launch and an execution that lay too far apart to meet have both been counted. */
    reader->trace->unexecuted -= MIN(reader->launches->orphans, reader->trace->unexecuted);
}
