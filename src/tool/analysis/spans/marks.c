/* Counters, instants and flows, by name. */
#include "tool/analysis/spans/marks.h"

#include <math.h>

enum {
    MARKS_SHOWN = 20
};

struct mark {
    uint64_t instants;
    uint64_t flows_begun;
    uint64_t flows_ended;
    uint64_t samples;
    uint64_t finite; /* the samples that the figures below are of */
    double min;
    double max;
    double mean;
    double last;
    uint64_t last_at;
};

struct marks {
    const struct query *query;
    VECTOR(struct mark) by_name;
};

static void add_sample(struct mark *mark, double value, uint64_t now)
{
    mark->samples++;
    if (now >= mark->last_at) {
        mark->last = value;
        mark->last_at = now;
    }
    if (!isfinite(value))
        return;
    mark->min = mark->finite ? fmin(mark->min, value) : value;
    mark->max = mark->finite ? fmax(mark->max, value) : value;
    mark->finite++;
    mark->mean += value / (double)mark->finite - mark->mean / (double)mark->finite;
}

static void on_mark(void *state, const struct track *track, const struct event *event)
{
    struct marks *marks = state;
    if (!query_covers(marks->query, track_place(track)))
        return;
    struct mark *mark = vector_at(&marks->by_name, event->subject);
    mark->instants += event->kind == EVENT_INSTANT || event->kind == EVENT_PROGRESS;
    mark->flows_begun += event->kind == EVENT_FLOW_BEGIN;
    mark->flows_ended += event->kind == EVENT_FLOW_END;
    if (event->kind == EVENT_COUNTER)
        add_sample(mark, event->fields->counter.value, track->now);
}

struct marks *marks_begin(const struct analysis *analysis)
{
    struct marks *marks = NEW(struct marks);
    marks->query = analysis->query;
    trace_observe(analysis->trace, (struct observer){marks, .on_mark = on_mark});
    return marks;
}

bool marks_tables(const struct analysis *analysis, const struct marks *marks)
{
    static const struct table_column counter_columns[] = {
        {"name", "name"},
        {"count", "count", UNIT_COUNT},
        {"not_finite", "NaN or Inf", UNIT_TALLY},
        {"min", "min"},
        {"mean", "mean"},
        {"max", "max"},
        {"last", "last"},
        {0},
    };
    static const struct table_column instant_columns[] = {
        {"name", "name"}, {"count", "count", UNIT_COUNT}, {0}};
    static const struct table_column flow_columns[] = {
        {"name", "name"}, {"begun", "begun", UNIT_COUNT}, {"ended", "ended", UNIT_COUNT}, {0}};
    struct table *counters =
        result_table(analysis->result, "counters", "counters", counter_columns);
    struct table *instants =
        result_table(analysis->result, "instants", "instants", instant_columns);
    struct table *flows = result_table(analysis->result, "flows", "flows", flow_columns);
    counters->rows_shown = instants->rows_shown = flows->rows_shown =
        query_rows(analysis->query, MARKS_SHOWN);
    for (uint32_t name = 0; name < marks->by_name.count; name++) {
        const struct mark *mark = &marks->by_name.items[name];
        struct value label = text_value(trace_name(analysis->trace, name));
        bool any = mark->finite > 0;
        if (mark->samples > 0)
            table_add(counters, label, uint_value(mark->samples),
                      uint_value(mark->samples - mark->finite),
                      value_if(any, real_value(mark->min)), value_if(any, real_value(mark->mean)),
                      value_if(any, real_value(mark->max)), real_value(mark->last));
        if (mark->instants > 0)
            table_add(instants, label, uint_value(mark->instants));
        if (mark->flows_begun + mark->flows_ended > 0)
            table_add(flows, label, uint_value(mark->flows_begun), uint_value(mark->flows_ended));
    }
    return marks->by_name.count > 0;
}
