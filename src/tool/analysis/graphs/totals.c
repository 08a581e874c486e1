/* Adds up the graphs that are computed outside any pass, by graph, step and op. */
#include <inttypes.h>

#include "tool/analysis/graphs/graphs.h"
#include "tool/dialect/graph_roles.h"

enum {
    MOST_GRAPHS = 1000,
    MOST_STEPS = 10000,
    DIMENSIONS = 4
};

struct graphs_of_thread {
    op_times ops;   /* of the open graph */
    uint32_t graph; /* 1 + the index of its total, once it has been outlined */
    bool is_queued;

    /* The step under way. Its number is 0 outside a series. */
    struct graph_step step;
    uint64_t step_began;
    size_t last_step; /* 1 + the index of the one before it, or 0 */
};

static const char *show_shape(const int64_t *shape)
{
    size_t rank = DIMENSIONS;
    while (rank > 1 && shape[rank - 1] == 1)
        rank--;
    string_builder words = {0};
    for (size_t i = 0; i < rank; i++)
        append_format(&words, "%s%" PRId64, i ? "×" : "", shape[i]);
    return words.items;
}

/* Returns 1 + its index, or 0 if the list is full. */
static uint32_t total_of(struct graphs *graphs, uint32_t name, const struct graph_event *told)
{
    struct {
        uint64_t name;
        uint64_t structure;
        int64_t shape[DIMENSIONS];
    } key = {told->is_named ? name : 0, told->structure};
    for (size_t i = 0; i < MIN(told->output_shape.count, (size_t)DIMENSIONS); i++)
        key.shape[i] = told->output_shape.items[i];
    if (graphs->totals.count == MOST_GRAPHS && !map_holds_of(&graphs->keys, key))
        return 0;
    uint32_t index = map_number_of(&graphs->keys, key);
    if (index < graphs->totals.count)
        return index + 1;
    const char *label = key.name ? trace_name(graphs->analysis->trace, name).bytes
                                 : format("graph %" PRIu32, index + 1);
    *vector_push(&graphs->totals) =
        (struct graph_total){label, key.name ? graph_role(label, text_copy(told->ops).bytes) : NULL,
                             show_shape(key.shape), told->nodes};
    return index + 1;
}

static void on_graph(struct graphs *graphs, struct graphs_of_thread *thread,
                     const struct track *track, const struct graph_event *told)
{
    if (track->open.count == 0 || track->open.items[track->open.count - 1].stage != STAGE_GRAPH)
        return;
    thread->graph = total_of(graphs, track->open.items[track->open.count - 1].subject, told);
    thread->is_queued = told->is_queued;
    graphs->unlisted += thread->graph == 0;
}

static void add_to_step(struct graph_step *step, const struct graph_step *part)
{
    step->ns += part->ns;
    step->graphs += part->graphs;
    step->graph_ns += part->graph_ns;
    step->is_queued |= part->is_queued;
    if (part->graphs > 0 && part->longest_ns >= step->longest_ns) {
        step->longest = part->longest;
        step->longest_ns = part->longest_ns;
    }
}

/* A progress bar that moves without any graph, as for loading, is no series of steps. */
static void end_step(struct graphs *graphs, struct graphs_of_thread *thread)
{
    struct graph_step *step = &thread->step;
    if (step->series == 0 && step->graphs == 0)
        return;
    step->series = step->series ? step->series : ++graphs->series;
    thread->last_step = 0;
    if (graphs->steps.count == MOST_STEPS) {
        graphs->unlisted++;
        return;
    }
    *vector_push(&graphs->steps) = *step;
    thread->last_step = graphs->steps.count;
}

/* A sampler that runs the model twice in a step, as Heun's does, tells some numbers twice. */
static void on_steps_done(struct graphs *graphs, struct graphs_of_thread *thread, uint64_t now,
                          const struct steps_done_event *told)
{
    struct graph_step *step = &thread->step;
    bool continues = step->number > 0 && step->steps == told->steps;
    if (continues && told->done == 0 && step->number == 1 && step->graphs > 0)
        return;
    step->ns = now - thread->step_began;
    continues &= told->done > 0 && (told->done == step->number || told->done == step->number - 1);
    if (continues && told->done == step->number)
        end_step(graphs, thread);
    else if (continues && thread->last_step)
        add_to_step(&graphs->steps.items[thread->last_step - 1], step);
    thread->last_step = continues ? thread->last_step : 0;
    *step = (struct graph_step){continues ? step->series : 0,
                                continues || told->done == 0 ? told->done + 1 : 0, told->steps};
    thread->step_began = now;
}

static void on_kind(void *state, const struct track *track, const struct event *event)
{
    struct graphs *graphs = state;
    if (track_pass(track) || !query_covers(graphs->analysis->query, event->place))
        return;
    struct graphs_of_thread *thread = vector_at(&graphs->threads, track->serial);
    if (event->kind == EVENT_GRAPH)
        on_graph(graphs, thread, track, &event->fields->graph);
    else
        on_steps_done(graphs, thread, track->now, &event->fields->steps_done);
}

static void on_node(void *state, const struct track *track, const struct span *span)
{
    struct graphs *graphs = state;
    if (track_pass(track) || !span->finished || !track_is_in_stage(track, STAGE_GRAPH))
        return;
    struct graphs_of_thread *thread = vector_at(&graphs->threads, track->serial);
    uint32_t op = map_number(&graphs->ops, graphs->analysis->trace->nodes.items[span->subject].op);
    struct op_time *time = vector_at(&thread->ops, op);
    time->count++;
    time->ns += span->duration;
}

static void add_run(struct graphs *graphs, struct graphs_of_thread *thread, const struct span *span)
{
    uint64_t ns = span->duration;
    struct graph_total *total = &graphs->totals.items[thread->graph - 1];
    total->count++;
    total->ns += ns;
    total->running_ns += span_running(span);
    total->is_queued |= thread->is_queued;
    for (size_t op = 0; op < thread->ops.count; op++) {
        struct op_time *time = vector_at(&total->ops, op);
        time->count += thread->ops.items[op].count;
        time->ns += thread->ops.items[op].ns;
    }
    add_to_step(&thread->step,
                &(struct graph_step){.graphs = 1, ns, thread->is_queued, thread->graph - 1, ns});
}

static void on_stage(void *state, const struct track *track, const struct span *span)
{
    struct graphs *graphs = state;
    if (span->stage != STAGE_GRAPH || track_pass(track))
        return;
    struct graphs_of_thread *thread = vector_at(&graphs->threads, track->serial);
    if (thread->graph && span->finished)
        add_run(graphs, thread, span);
    else
        thread->step.number = 0; /* a graph that fails ends its series */
    thread->graph = 0;
    vector_each (time, &thread->ops)
        *time = (struct op_time){0};
}

struct graphs *graphs_begin(const struct analysis *analysis)
{
    static const enum event_kind kinds[] = {EVENT_GRAPH, EVENT_STEPS_DONE, 0};
    struct graphs *graphs = NEW(struct graphs);
    graphs->analysis = analysis;
    trace_observe(analysis->trace,
                  (struct observer){graphs, .on_stage = on_stage, .on_node = on_node,
                                    .on_kind = on_kind, .kinds = kinds});
    return graphs;
}
