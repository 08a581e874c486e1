/* The threads view: each worker's work against its wait at barriers, and the threads that recorded.
 */
#include "tool/analysis/operations/node_totals.h"
#include "tool/base/units.h"

/* A server that starts a thread for each request has no end of them. The rest share a row. */
enum {
    THREADS_LISTED = 4096,
    THREADS_SHOWN = 20,
    WAITS_SHOWN = 8
};

struct effort {
    uint64_t count;
    uint64_t work;
    uint64_t wait;
};

struct thread_total {
    uint64_t pid;
    uint64_t tid;
    uint32_t name;
    uint64_t spans;
    uint64_t busy_ns;
};

struct threads {
    const struct analysis *analysis;
    VECTOR(struct effort) by_worker[PHASE_LIMIT];
    VECTOR(struct effort) by_node;
    uint64_t splits[PHASE_LIMIT];
    uint64_t untimed_splits[PHASE_LIMIT];
    VECTOR(struct thread_total) by_serial;
};

static void add_effort(struct effort *sum, struct effort part)
{
    *sum = (struct effort){sum->count + part.count, sum->work + part.work, sum->wait + part.wait};
}

static void on_work(void *state, const struct work *work)
{
    struct threads *threads = state;
    const struct query *query = threads->analysis->query;
    if (!query_covers(query, work->place) ||
        !range_holds(query->layers, threads->analysis->trace->nodes.items[work->node].layer))
        return;
    struct effort effort = {1, work->work, work->wait};
    add_effort(vector_at(&threads->by_worker[work->place.phase], work->worker), effort);
    add_effort(vector_at(&threads->by_node, work->node), effort);
}

static void on_split_work(void *state, const struct track *track, const struct event *event)
{
    struct threads *threads = state;
    const struct work_event *work = &event->fields->work;
    struct place place = track_place(track);
    if (work->worker > 0 || work->first > 0 || !query_covers(threads->analysis->query, place))
        return;
    threads->splits[place.phase]++;
    threads->untimed_splits[place.phase] += work_is_untimed(work) || !track->split_is_whole;
}

static void on_span(void *state, const struct track *track, const struct span *span)
{
    struct threads *threads = state;
    if (!query_covers(threads->analysis->query, span->place))
        return;
    struct thread_total *total = vector_at(&threads->by_serial, MIN(track->serial, THREADS_LISTED));
    *total = (struct thread_total){track->process->id.pid, track->tid, track->name,
                                   total->spans + 1, total->busy_ns};
    /* The outermost span that the filters let through. */
    if (track->open.count == 0 || !query_covers(threads->analysis->query, track_place(track)))
        total->busy_ns += span->duration;
}

static void *begin(const struct analysis *analysis)
{
    static const enum event_kind kinds[] = {EVENT_WORK, 0};
    struct threads *threads = NEW(struct threads);
    threads->analysis = analysis;
    trace_observe(analysis->trace,
                  (struct observer){threads, .on_work = on_work, .on_span = on_span,
                                    .on_kind = on_split_work, .kinds = kinds});
    return threads;
}

static struct value wait_share(struct effort effort)
{
    return ratio_value((double)effort.wait, (double)effort.work + (double)effort.wait);
}

static struct value timed_share(const struct threads *threads, enum phase phase)
{
    double splits = (double)threads->splits[phase];
    return ratio_value(splits - (double)threads->untimed_splits[phase], splits);
}

static const char *title(const struct threads *threads, const char *subject)
{
    return threads->untimed_splits[PHASE_DECODE] > 0
               ? format("%s (in a sample of %s of the decode passes)", subject,
                        show_share(timed_share(threads, PHASE_DECODE).real))
               : subject;
}

static struct table *add_workers(const struct threads *threads)
{
    static const struct table_column columns[] = {
        {"phase", "phase"},
        {"worker", "worker"},
        {"nodes", "nodes", UNIT_COUNT, true},
        {"work_ns", "work", UNIT_NS},
        {"wait_ns", "wait", UNIT_NS},
        {"wait_share", "waiting", UNIT_BAR},
        {"timed_share", NULL, UNIT_SHARE},
        {0},
    };
    struct table *table =
        result_table(threads->analysis->result, "workers",
                     title(threads, "workers: computing, and waiting at barriers"), columns);
    table->rows_shown = threads->analysis->query->top;
    for (int phase = PHASE_LIMIT; phase-- > 0;) {
        for (size_t worker = 0; worker < threads->by_worker[phase].count; worker++) {
            struct effort effort = threads->by_worker[phase].items[worker];
            if (effort.count > 0)
                table_add(table, string_value(phase_name((enum phase)phase)), uint_value(worker),
                          uint_value(effort.count), uint_value(effort.work),
                          uint_value(effort.wait), wait_share(effort),
                          timed_share(threads, (enum phase)phase));
        }
    }
    return table;
}

static void add_waits(const struct threads *threads)
{
    static const struct table_column columns[] = {
        {"op", "op"},
        {"weight"},
        {"weight_label", "weight", UNIT_LABEL},
        {"work_ns", "work", UNIT_NS},
        {"wait_ns", "wait", UNIT_NS},
        {"wait_share", "waiting", UNIT_BAR},
        {0},
    };
    struct group {
        const struct graph_node *example;
        struct effort effort;
    };
    struct map keys = {0};
    VECTOR(struct group) groups = {0};
    for (size_t i = 0; i < threads->by_node.count; i++) {
        const struct graph_node *node = &threads->analysis->trace->nodes.items[i];
        struct group *group = vector_at(&groups, op_group_of(&keys, node, false));
        group->example = node;
        add_effort(&group->effort, threads->by_node.items[i]);
    }
    struct table *table =
        result_table(threads->analysis->result, "waits",
                     title(threads, "where they wait, over all workers"), columns);
    table->rows_shown = query_rows(threads->analysis->query, WAITS_SHOWN);
    vector_each (group, &groups) {
        if (group->effort.wait > 0)
            table_add(table, text_value(group->example->op), label_value(group->example->role),
                      label_value(group->example->label), uint_value(group->effort.work),
                      uint_value(group->effort.wait), wait_share(group->effort));
    }
    table_sort(table, "wait_ns");
}

static struct table *add_threads(const struct threads *threads)
{
    static const struct table_column columns[] = {
        {"name", "name"},
        {"pid", "pid"},
        {"tid", "tid"},
        {"spans", "spans", UNIT_COUNT},
        {"busy_ns", "in spans", UNIT_NS},
        {"busy_share", "of the run", UNIT_BAR},
        {0},
    };
    const struct trace *trace = threads->analysis->trace;
    struct table *table =
        result_table(threads->analysis->result, "threads", "threads that recorded", columns);
    table->rows_shown = query_rows(threads->analysis->query, THREADS_SHOWN);
    for (size_t serial = 0; serial < threads->by_serial.count; serial++) {
        const struct thread_total *total = &threads->by_serial.items[serial];
        bool is_one = serial < THREADS_LISTED;
        if (total->spans > 0)
            table_add(
                table,
                text_value(is_one ? trace_name(trace, total->name) : text_of("(later threads)")),
                value_if(is_one, uint_value(total->pid)), value_if(is_one, uint_value(total->tid)),
                uint_value(total->spans), uint_value(total->busy_ns),
                value_if(is_one, ratio_value((double)total->busy_ns, (double)trace->duration)));
    }
    table_sort(table, "busy_ns");
    return table;
}

static void finish(const struct analysis *analysis, void *state)
{
    const struct threads *gathered = state;
    bool has_workers = table_rows(add_workers(state)) > 0;
    add_waits(state);
    struct table *threads = add_threads(state);
    if (!has_workers)
        result_make_main(analysis->result, threads);
    if (!has_workers && gathered->untimed_splits[PHASE_DECODE] > 0)
        result_finding(
            analysis->result, SEVERITY_NOTE, "no-data",
            "The workers' waits are timed in a sample of the tokens, which has none of these.",
            "Record with `--ops waits` to time them in every token.");
    else if (!has_workers && (table_rows(threads) == 0 || analysis->query->layers.is_set))
        explain_empty(analysis, "workers", NO_OPS_HINT);
}

const struct view threads_view = {
    "threads", "how long each thread computed, and how long it waited", true, begin, finish, true};
