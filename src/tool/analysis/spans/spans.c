/* The spans view: time by name, and the counters, instants and flows between the spans. */
#include "tool/analysis/spans/spans.h"

#include "tool/analysis/spans/marks.h"

enum {
    SPANS_SHOWN = 40
};

struct span_total {
    struct distribution durations;
    uint64_t self_ns;
    uint64_t unfinished;
};

struct span_totals {
    const struct query *query;
    VECTOR(struct span_total) by_name;
    uint64_t node_ns; /* in operations, which are not listed but are part of the whole */
    struct marks *marks;
};

static void on_span(void *state, const struct track *track, const struct span *span)
{
    struct span_totals *totals = state;
    /* The warm-up is listed under its own name, but what it holds is kept out of the other rows. */
    bool is_label = span->kind == SPAN_BATCH && !query_filters(totals->query) &&
                    query_selects(totals->query, span->place);
    if (!query_covers(totals->query, span->place) && !is_label)
        return;
    struct span_total *total = vector_at(&totals->by_name, span->subject);
    if (LIKELY(span->finished)) {
        distribution_add(&total->durations, span->duration);
        total->self_ns += span->duration - span->children;
    } else {
        total->unfinished++;
    }
}

static void on_closed_spans(void *state, const struct track *track,
                            const struct closed_spans *groups, size_t count)
{
    struct span_totals *totals = state;
    if (!query_covers(totals->query, track_place(track)))
        return;
    for (const struct closed_spans *group = groups; group < groups + count; group++) {
        struct span_total *total = vector_at(&totals->by_name, track_name(track, group->id));
        distribution_add_many(&total->durations,
                              (struct value_count){group->duration, group->count});
        total->self_ns += (uint64_t)group->self * group->count;
    }
}

static void on_node(void *state, const struct track *track, const struct span *span)
{
    struct span_totals *totals = state;
    if (span->step == STEP_NONE && span->finished && query_covers(totals->query, span->place))
        totals->node_ns += span->duration;
}

struct span_totals *span_totals_begin(const struct analysis *analysis)
{
    struct span_totals *totals = NEW(struct span_totals);
    totals->query = analysis->query;
    trace_observe(analysis->trace,
                  (struct observer){totals, .on_span = on_span, .on_closed_spans = on_closed_spans,
                                    .on_node = on_node});
    return totals;
}

struct table *spans_table(const struct analysis *analysis, struct span_totals *totals)
{
    static const struct table_column columns[] = {
        {"name", "name"},
        {"count", "count", UNIT_COUNT},
        {"unfinished", "unfinished", UNIT_TALLY},
        {"total_ns", "total", UNIT_NS},
        {"self_ns", "self", UNIT_NS},
        {"self_share", "of all", UNIT_BAR},
        {"p50_ns", "p50", UNIT_NS, true},
        {"p99_ns", "p99", UNIT_NS, true},
        {"max_ns", "max", UNIT_NS, true},
        {0},
    };
    struct table *table = result_table(analysis->result, "spans", "spans", columns);
    uint64_t all_ns = totals->node_ns;
    vector_each (total, &totals->by_name)
        all_ns += total->self_ns;
    for (uint32_t name = 0; name < totals->by_name.count; name++) {
        struct span_total *total = &totals->by_name.items[name];
        struct distribution *durations = &total->durations;
        struct value label = text_value(trace_name(analysis->trace, name));
        if (durations->count > 0)
            table_add(table, label, uint_value(durations->count), uint_value(total->unfinished),
                      uint_value(durations->sum), uint_value(total->self_ns),
                      ratio_value((double)total->self_ns, (double)all_ns),
                      uint_value(distribution_percentile(durations, 50)),
                      uint_value(distribution_percentile(durations, 99)),
                      uint_value(durations->max));
        else if (total->unfinished > 0)
            table_add(table, label, uint_value(0), uint_value(total->unfinished));
    }
    table_sort(table, "total_ns");
    return table;
}

static void *begin(const struct analysis *analysis)
{
    struct span_totals *totals = span_totals_begin(analysis);
    totals->marks = marks_begin(analysis);
    return totals;
}

static void finish(const struct analysis *analysis, void *state)
{
    struct span_totals *totals = state;
    struct table *table = spans_table(analysis, totals);
    table->rows_shown = query_rows(analysis->query, SPANS_SHOWN);
    if (!marks_tables(analysis, totals->marks) && table_rows(table) == 0)
        explain_empty(analysis, "spans", "Mark code with SONDE_SPAN(\"name\"); see docs/c-api.md.");
}

const struct view spans_view = {
    "spans", "the spans and counters that the program marked", false, begin, finish, true};
