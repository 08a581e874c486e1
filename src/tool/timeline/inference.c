/* What is no thread's own: a device's queues, a graph's workers, and requests with their tokens. */
#include <inttypes.h>

#include "tool/symbols/demangle.h"
#include "tool/timeline/lanes.h"

struct dated_execution {
    struct dated date;
    struct execution execution;
};

static sonde_field list_field(const char *name, const int64_t items[3])
{
    return (sonde_field){
        name, items[0] ? SONDE_FIELD_INTS : SONDE_FIELD_NULL, 0, 3, {.ints = items}};
}

static sonde_field count_field(const char *name, int64_t count)
{
    return (sonde_field){name, count < 0 ? SONDE_FIELD_NULL : SONDE_FIELD_INT, .value.i = count};
}

/* A flow must not run backwards, as it would where the two clocks disagree a little. */
static void mark_launch(struct timeline *timeline, const struct launch *launch, struct slice *work)
{
    struct slice mark = {thread_lane(timeline, launch->thread),
                         "launch",
                         work->name,
                         .layer = work->layer,
                         .place = launch->place,
                         .start = MIN(launch->time, work->start),
                         .flow_out = work->flow_in = ++timeline->flows};
    TELL(timeline, on_mark, &mark);
}

static void add_execution(void *state, const void *item)
{
    struct timeline *timeline = state;
    const struct trace *trace = timeline->trace;
    const struct execution *execution = &((const struct dated_execution *)item)->execution;
    const struct launch *launch = &execution->launch;
    bool is_wait = execution->kind == EVENT_SYNCHRONISATION;
    struct lane_key key = {LANE_QUEUE,
                           execution->process,
                           {execution->runtime * 2ULL + is_wait, is_wait ? 0 : execution->agent,
                            is_wait ? 0 : execution->queue}};
    struct lane_group *group = lane_group(timeline, key);
    const char *runtime = trace_name(trace, execution->runtime).bytes;
    if (!group->model.name.bytes)
        group->model.name =
            text_of(is_wait ? format("waits for %s", runtime)
                            : format("%s queue %" PRIu64, runtime, execution->queue));
    struct text *name = vector_at(&timeline->kernel_names, execution->name);
    if (!name->bytes)
        *name = text_of(function_name(trace_name(trace, execution->name).bytes));
    sonde_field fields[] = {list_field("grid_size", execution->grid),
                            list_field("workgroup_size", execution->workgroup),
                            count_field("bytes", execution->bytes)};
    const struct graph_node *node = &trace->nodes.items[launch->node];
    struct slice slice = {
        .category = is_wait                         ? "wait"
                    : execution->kind == EVENT_COPY ? "copy"
                                                    : "kernel",
        .name = *name,
        .node = launch->node,
        .op = launch->node ? node->op : text_of(""),
        .weight = node->weight,
        .layer = node->layer,
        .place = launch->place,
        .start = (uint64_t)execution->start,
        .duration = (uint64_t)execution->duration,
        .fields = fields,
        .field_count = COUNT_OF(fields),
    };
    if (execution->is_enqueued && !is_wait)
        mark_launch(timeline, launch, &slice);
    group_add(timeline, group, slice);
}

static void on_execution(void *state, const struct execution *execution)
{
    struct timeline *timeline = state;
    if (execution->start >= 0 &&
        window_touches(timeline->window, execution->launch.place, (uint64_t)execution->start,
                       (uint64_t)execution->duration))
        reorder_add(&timeline->executions,
                    &(struct dated_execution){{(uint64_t)execution->start}, *execution});
}

/* Only the sum of a worker's waits in a node is known, so they are drawn at its end. */
static void on_work(void *state, const struct work *work)
{
    struct timeline *timeline = state;
    const struct graph_node *node = &timeline->trace->nodes.items[work->node];
    if (timeline->trace->workers < 2 ||
        !window_touches(timeline->window, work->place, work->start, work->duration))
        return;
    struct lane_group *group =
        lane_group(timeline, (struct lane_key){LANE_WORKER,
                                               work->track->process->id.number,
                                               {work->track->serial, work->worker}});
    if (!group->model.name.bytes)
        group->model.name = text_of(format("worker %" PRIu64, work->worker));
    sonde_field fields[] = {count_field("work_ns", (int64_t)work->work),
                            count_field("wait_ns", (int64_t)work->wait)};
    group_add(timeline, group,
              (struct slice){NULL, "work", node->name, work->node, 0, node->layer, work->place,
                             work->start, MIN(work->work, work->duration), .fields = fields,
                             .field_count = COUNT_OF(fields), .op = node->op,
                             .weight = node->weight});
}

static const struct timeline_lane *sequence_lane(struct timeline *timeline, uint64_t process,
                                                 uint32_t context, int64_t sequence)
{
    struct lane_group *group = lane_group(
        timeline, (struct lane_key){LANE_SEQUENCE, process, {context, (uint64_t)sequence}});
    if (!group->model.name.bytes)
        group->model.name = text_of(format("requests, sequence %" PRId64, sequence));
    return group_lane(timeline, group);
}

static void end_request(struct timeline *timeline, struct request_slice *request)
{
    if (!request->slice.lane)
        return;
    TELL(timeline, on_end, &request->slice);
    release((void *)request->slice.name.bytes);
    request->slice.lane = NULL;
}

static void begin_request(struct timeline *timeline, const struct timeline_lane *lane,
                          struct request_slice *request, uint64_t number, uint16_t model,
                          uint64_t start)
{
    *request = (struct request_slice){{lane, "request", text_of(format("request %" PRIu64, number)),
                                       .layer = UNKNOWN,
                                       .place = {.model = model, .token = UNKNOWN}, .start = start},
                                      number};
    TELL(timeline, on_begin, &request->slice);
}

static void on_token(void *state, const struct token *token)
{
    struct timeline *timeline = state;
    uint64_t start = token->time - MIN((uint64_t)MAX(token->latency, 0), token->time);
    if (!window_touches(timeline->window, token->place, start, token->time - start))
        return;
    const struct timeline_lane *lane =
        sequence_lane(timeline, token->process, token->place.context, token->sequence);
    struct request_slice *request = vector_at(&timeline->requests, lane->id);
    start = MAX(start, request->slice.start + request->slice.duration);
    if (request->number != token->request)
        end_request(timeline, request);
    if (!request->slice.lane)
        begin_request(timeline, lane, request, token->request, token->place.model, start);
    sonde_field id = count_field("id", token->id);
    struct slice slice = {lane,
                          "token",
                          token->text.size ? token->text : text_of("token"),
                          0,
                          1,
                          UNKNOWN,
                          token->place,
                          start,
                          MAX(token->time, start) - start,
                          .fields = &id,
                          .field_count = 1};
    TELL(timeline, on_begin, &slice);
    TELL(timeline, on_end, &slice);
    request->slice.duration = start + slice.duration - request->slice.start;
}

/* One that got no token may be told long after its sequence has moved on, so those have lanes of
 * their own. */
static void on_request(void *state, const struct request *request)
{
    struct timeline *timeline = state;
    if (request->has_tokens || !window_touches_request(timeline->window, request))
        return;
    struct lane_group *group = lane_group(
        timeline, (struct lane_key){
                      LANE_SEQUENCE, request->process.number, {request->place.context, 0, true}});
    group->model.name = text_of("requests without a token");
    char *name = format("request %" PRIu64, request->number);
    group_add(timeline, group,
              (struct slice){NULL, "request", text_of(name), .layer = UNKNOWN,
                             .place = {.model = request->place.model, .token = UNKNOWN},
                             .start = request->start, .duration = request->end - request->start});
    release(name);
}

void follow_inference(struct timeline *timeline)
{
    timeline->executions =
        (struct reorder){sizeof(struct dated_execution), add_execution, timeline};
    trace_observe(timeline->trace,
                  (struct observer){timeline, .on_token = on_token, .on_request = on_request,
                                    .on_execution = on_execution,
                                    .on_work = timeline->sink.wants_workers ? on_work : NULL});
}

void finish_inference(struct timeline *timeline)
{
    reorder_finish(&timeline->executions);
    vector_each (request, &timeline->requests)
        end_request(timeline, request);
}
