/* The timeline of a whole run: a row for each thing that it did. Where a row's slices are too many,
 * those that begin close together become one. */
#include "tool/analysis/activity.h"
#include "tool/page/page.h"

enum {
    MOST_IN_A_ROW = 1024,
    SPAN_DEPTHS = 2, /* of the program's own spans. The flame graph has the deeper ones. */
    NAMES_AT_A_DEPTH = 10,
    MOST_ROWS = 64,
    LONGEST_NAME = 48
};

/* In the order in which they are drawn. An activity is one too. */
enum {
    ROW_DEVICE = ACTIVITY_LIMIT,
    ROW_SPANS /* and one more for each depth */
};

struct run_slice {
    uint64_t start;
    uint64_t end;
    uint64_t busy_ns; /* the sum of those that it stands for */
    uint64_t count;
    uint32_t name; /* of the first of them */
};

struct row_key {
    uint32_t kind;
    uint32_t subject; /* a model, or a span's name; UINT32_MAX for all further names */
};

struct row {
    struct row_key key;
    unsigned shift; /* slices whose starts differ only in so many bits become one */
    VECTOR(struct run_slice) slices;
};

struct whole_run {
    const struct query *query;
    struct map keys;
    VECTOR(struct row) rows;
    size_t names[SPAN_DEPTHS];
    uint64_t left_out;
};

static void add_to_row(struct row *row, struct run_slice slice)
{
    struct run_slice *last = row->slices.count ? &row->slices.items[row->slices.count - 1] : NULL;
    if (!last || last->start >> row->shift != slice.start >> row->shift) {
        *vector_push(&row->slices) = slice;
        return;
    }
    last->start = MIN(last->start, slice.start);
    last->end = MAX(last->end, slice.end);
    last->busy_ns += slice.busy_ns;
    last->count += slice.count;
}

static int by_start(const void *a, const void *b)
{
    return ORDER(((const struct run_slice *)a)->start, ((const struct run_slice *)b)->start);
}

static void thin_out(struct row *row)
{
    vector_sort(&row->slices, by_start);
    for (unsigned shift = row->shift; row->slices.count > MOST_IN_A_ROW; shift++) {
        size_t count = row->slices.count;
        row->shift = shift;
        row->slices.count = 0;
        for (size_t i = 0; i < count; i++) {
            struct run_slice slice = row->slices.items[i];
            add_to_row(row, slice);
        }
    }
}

static void add_slice(struct whole_run *run, struct row_key key, uint32_t name, uint64_t start,
                      uint64_t ns)
{
    if (run->rows.count == MOST_ROWS && !map_holds_of(&run->keys, key)) {
        run->left_out++;
        return;
    }
    struct row *row = vector_at(&run->rows, map_number_of(&run->keys, key));
    row->key = key;
    add_to_row(row, (struct run_slice){start, start + ns, ns, 1, name});
    if (row->slices.count == 2 * (size_t)MOST_IN_A_ROW)
        thin_out(row);
}

static struct row_key span_row(struct whole_run *run, size_t depth, uint32_t name)
{
    struct row_key key = {ROW_SPANS + (uint32_t)depth, name};
    if (!map_holds_of(&run->keys, key) && run->names[depth]++ >= NAMES_AT_A_DEPTH)
        key.subject = UINT32_MAX;
    return key;
}

static void on_span(void *state, const struct track *track, const struct span *span)
{
    struct whole_run *run = state;
    size_t depth = span->is_range ? 0 : track->open.count;
    bool is_own = span->kind == SPAN_PLAIN && span->stage == STAGE_NONE && depth < SPAN_DEPTHS &&
                  !track_pass(track);
    bool is_load = span->stage == STAGE_LOAD && !track_is_in_stage(track, STAGE_LOAD);
    /* A device's results are waited for after the batch, and whisper.cpp has only graphs. */
    bool is_work =
        span->kind == SPAN_BATCH ||
        ((span->stage == STAGE_WAIT || span->stage == STAGE_GRAPH) && !track_pass(track));
    if (!(is_own || is_load || is_work) || !query_covers_whole(run->query, span->place))
        return;
    struct row_key key = is_own ? span_row(run, depth, span->subject)
                         : is_load
                             ? (struct row_key){ACTIVITY_LOAD}
                             : (struct row_key){activity_in(span->place.phase), span->place.model};
    add_slice(run, key, span->subject, span->start, span_elapsed(span));
}

static void on_execution(void *state, const struct execution *execution)
{
    struct whole_run *run = state;
    if (execution->start >= 0 && execution->duration >= 0 &&
        (execution->kind == EVENT_KERNEL_EXECUTION || execution->kind == EVENT_COPY) &&
        query_covers_whole(run->query, execution->launch.place))
        add_slice(run, (struct row_key){ROW_DEVICE}, execution->name, (uint64_t)execution->start,
                  (uint64_t)execution->duration);
}

static void *begin(const struct analysis *analysis)
{
    struct whole_run *run = NEW(struct whole_run);
    run->query = analysis->query;
    trace_observe(analysis->trace,
                  (struct observer){run, .on_span = on_span, .on_execution = on_execution});
    return run;
}

static const char *kind_of(struct row_key key)
{
    return key.kind >= ROW_SPANS    ? "span"
           : key.kind == ROW_DEVICE ? "device"
                                    : activity_name((enum activity)key.kind);
}

static struct text title_of(const struct trace *trace, struct row_key key)
{
    if (key.kind >= ROW_SPANS)
        return key.subject == UINT32_MAX ? text_of("other spans") : trace_name(trace, key.subject);
    if (key.kind == ACTIVITY_LOAD)
        return text_of(trace->dry_run_ns ? "dry run, load" : "load");
    const char *kind = key.kind == ACTIVITY_OTHER    ? "graphs"
                       : key.kind == ACTIVITY_WARMUP ? "warm-up"
                                                     : kind_of(key);
    const char *model = trace_models_used(trace).count > 1 && key.subject
                            ? trace_model(trace, (uint16_t)key.subject)->label
                            : NULL;
    return text_of(model ? format("%s: %s", kind, model) : kind);
}

static int by_kind(const void *a, const void *b)
{
    const struct row *first = a;
    const struct row *second = b;
    return first->key.kind != second->key.kind
               ? ORDER(first->key.kind, second->key.kind)
               : by_start(first->slices.items, second->slices.items);
}

static void finish(const struct analysis *analysis, void *state)
{
    static const struct table_column row_columns[] = {{"title"}, {"kind"}, {0}};
    static const struct table_column columns[] = {
        {"row"}, {"start_ns"}, {"duration_ns"}, {"count"}, {"busy_ns"}, {"name"}, {0}};
    struct whole_run *run = state;
    struct table *rows = result_figure(analysis->result, "run_rows", row_columns);
    struct table *slices = result_figure(analysis->result, "run_slices", columns);
    vector_each (row, &run->rows)
        thin_out(row);
    vector_sort(&run->rows, by_kind);
    vector_each (row, &run->rows) {
        table_add(rows, text_value(title_of(analysis->trace, row->key)),
                  string_value(kind_of(row->key)));
        vector_each (slice, &row->slices)
            table_add(slices, int_value(row - run->rows.items), uint_value(slice->start),
                      uint_value(slice->end - slice->start), uint_value(slice->count),
                      uint_value(slice->busy_ns),
                      value_if(slice->count == 1,
                               text_value(text_prefix(trace_name(analysis->trace, slice->name),
                                                      LONGEST_NAME))));
    }
    result_fact(analysis->result, "slices_left_out", uint_value(run->left_out));
}

const struct view whole_run_figure = {.name = "run", .begin = begin, .finish = finish};
