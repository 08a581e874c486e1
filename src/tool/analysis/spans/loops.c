/* The loops view: what phase timers measured, in all and by batch size. */
#include "tool/analysis/spans/loops.h"

#include "tool/base/units.h"

enum {
    MAX_ROWS = 4096,
    BY_BATCH_SHOWN = 40,
    WHOLE = 0 /* in place of a phase's name */
};

struct key {
    uint64_t label;
    uint64_t batch_size;
    uint64_t name;
};

struct row {
    struct key key;
    uint32_t number;
    uint32_t whole; /* the number of its loop's row of totals */
    struct distribution durations;
};

struct grouping {
    struct map keys;
    VECTOR(struct row) rows;
};

struct loops {
    const struct query *query;
    struct grouping in_all;
    struct grouping by_batch;
    bool wants_batches;
    uint64_t unlisted;
};

/* Returns the row's number. */
static uint32_t add_to(struct grouping *grouping, struct key key, uint64_t duration)
{
    uint32_t number = map_number_of(&grouping->keys, key);
    struct row *row = vector_at(&grouping->rows, number);
    row->key = key;
    row->number = row->whole = number;
    distribution_add(&row->durations, duration);
    return number;
}

static void add_iteration(struct loops *loops, struct grouping *grouping, const struct track *track,
                          struct key key)
{
    if (grouping->rows.count >= MAX_ROWS && !map_holds_of(&grouping->keys, key)) {
        loops->unlisted++;
        return;
    }
    uint64_t total = 0;
    vector_each (phase, &track->phases)
        total += phase->duration;
    uint32_t whole = add_to(grouping, key, total);
    vector_each (phase, &track->phases) {
        key.name = phase->name + 1ULL;
        uint32_t number = add_to(grouping, key, phase->duration);
        grouping->rows.items[number].whole = whole;
    }
}

static void on_iteration(void *state, const struct track *track, const struct event *event)
{
    struct loops *loops = state;
    struct place place = track_place(track);
    if (query_filters(loops->query) &&
        !query_covers(loops->query, place.context ? place : track->last_pass))
        return;
    add_iteration(loops, &loops->in_all, track, (struct key){event->subject});
    if (loops->wants_batches)
        add_iteration(loops, &loops->by_batch, track,
                      (struct key){event->subject, event->fields->iteration.batch_size});
}

struct loops *loops_begin(const struct analysis *analysis)
{
    struct loops *loops = NEW(struct loops);
    loops->query = analysis->query;
    trace_observe(analysis->trace, (struct observer){loops, .on_iteration = on_iteration});
    return loops;
}

/* A loop's phases in the order that they came, and then its total. */
static int in_reading_order(const void *a, const void *b)
{
    const struct row *left = *(struct row *const *)a;
    const struct row *right = *(struct row *const *)b;
    int orders[] = {
        ORDER(left->key.label, right->key.label),
        ORDER(left->key.batch_size, right->key.batch_size),
        ORDER(left->key.name == WHOLE, right->key.name == WHOLE),
        ORDER(left->number, right->number),
    };
    return first_order(orders, COUNT_OF(orders));
}

static struct table *add_table(const struct analysis *analysis, const struct grouping *grouping,
                               bool by_batch)
{
    static const struct table_column columns[] = {
        {"label", "loop"},
        {"batch_size", "batch"},
        {"name", "section"},
        {"count", "count", UNIT_COUNT, true},
        {"total_ns", "total", UNIT_NS, true},
        {"share", "share", UNIT_BAR},
        {"p50_ns", "p50", UNIT_NS},
        {"p99_ns", "p99", UNIT_NS},
        {"max_ns", "max", UNIT_NS},
        {0},
    };
    struct table *table = result_table(analysis->result, by_batch ? "phases_by_batch" : "phases",
                                       by_batch ? "by batch size" : "sections", columns);
    VECTOR(struct row *) rows = {0};
    vector_each (row, &grouping->rows)
        *vector_push(&rows) = row;
    vector_sort(&rows, in_reading_order);
    vector_each (at, &rows) {
        struct key key = (*at)->key;
        struct distribution *durations = &(*at)->durations;
        table_add(table, text_value(trace_name(analysis->trace, (uint32_t)key.label)),
                  value_if(by_batch, uint_value(key.batch_size)),
                  text_value(key.name == WHOLE
                                 ? text_of("total")
                                 : trace_name(analysis->trace, (uint32_t)key.name - 1)),
                  uint_value(durations->count), uint_value(durations->sum),
                  ratio_value((double)durations->sum,
                              (double)grouping->rows.items[(*at)->whole].durations.sum),
                  uint_value(distribution_percentile(durations, 50)),
                  uint_value(distribution_percentile(durations, 99)), uint_value(durations->max));
    }
    return table;
}

struct table *phases_table(const struct analysis *analysis, struct loops *loops)
{
    struct table *table = add_table(analysis, &loops->in_all, false);
    table->rows_shown = analysis->query->top;
    return table;
}

static void *begin(const struct analysis *analysis)
{
    struct loops *loops = loops_begin(analysis);
    loops->wants_batches = true;
    return loops;
}

static void finish(const struct analysis *analysis, void *state)
{
    struct loops *loops = state;
    if (table_rows(phases_table(analysis, loops)) == 0)
        explain_empty(analysis, "timed loops", "They come from a phase timer; see docs/c-api.md.");
    add_table(analysis, &loops->by_batch, true)->rows_shown =
        query_rows(analysis->query, BY_BATCH_SHOWN);
    if (loops->unlisted > 0)
        result_finding(analysis->result, SEVERITY_NOTE, "rows-left-out",
                       format("The tables are full, and leave out %s.",
                              show_plural(loops->unlisted, "iteration")),
                       "Give the timers fewer different labels or batch sizes.");
}

const struct view loops_view = {"loops", "the sections of timed loops, in all and by batch size",
                                false, begin, finish};
