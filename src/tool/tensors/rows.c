/* Keeps rows of values in memory. */
#include "tool/tensors/rows.h"

#include "tool/tensors/figures.h"

/* Half a gigabyte of rows, which is 9,000 tokens of a 30-layer model, and 2 GiB of whole ones. */
enum {
    MAX_ROWS = 4 << 20,
    THREADS_TOLD_APART = 1 << 12
};
static const uint64_t MAX_DUMPED_BYTES = 2ULL << 30;

/* Each process numbers its passes. Ranks keep their order from run to run. */
static uint64_t pass_in_trace(const struct track *track, uint64_t pass)
{
    struct process_id process = track->process->id;
    return (uint64_t)(process.rank + 1) << 52 | (process.number & 0xFFFFF) << 32 | (uint32_t)pass;
}

static struct row row_of(const struct track *track, const struct event *event)
{
    /* These events all begin with their place. */
    const struct values_event *place = &event->fields->values;
    return (struct row){event->subject,
                        0,
                        event->request_number < 0 ? NO_REQUEST : (uint32_t)event->request_number,
                        (uint32_t)place->position,
                        (uint32_t)place->order,
                        .pass = pass_in_trace(track, place->pass),
                        .process = (uint32_t)track->process->id.number,
                        .model = event->place.model};
}

static void fill_row(struct row *row, const struct values_event *values)
{
    row->count = (uint32_t)values->count;
    row->checksum = (uint32_t)values->checksum;
    row->no_token = values->flags & VALUES_NO_TOKEN;
    row->is_finite = nans_in(values) + infs_in(values) == 0;
    row->l2 = (float)figure_of(values, FIGURE_L2);
    row->unit = (float)figure_of(values, FIGURE_UNIT);
    row->has_sketch =
        values->sketch.count == SKETCH_SIZE && isfinite(row->unit) && isfinite(row->l2);
    if (row->has_sketch)
        memcpy(row->sketch, values->sketch.items, sizeof row->sketch);
}

static void fill_routing(struct row *row, const struct experts_event *event)
{
    row->routing = NEW(struct routing);
    size_t count =
        MIN(MIN(event->experts.count, event->scores.count), COUNT_OF(row->routing->scores));
    row->routing->count = count;
    memcpy(row->routing->experts, event->experts.items, count * sizeof *event->experts.items);
    memcpy(row->routing->scores, event->scores.items, count * sizeof *event->scores.items);
}

/* A row's values follow its summary on the same thread. Those that are lost stay NaN. */
static void fill_values(struct rows *rows, struct row *row, uint32_t node,
                        const struct dump_event *dump)
{
    if (row->node != node || (uint32_t)row->pass != (uint32_t)dump->pass ||
        row->position != dump->position || dump->first > row->count ||
        dump->values.count > row->count - dump->first)
        return;
    if (!row->values && dump->first == 0 &&
        rows->dumped_bytes + row->count * sizeof(float) <= MAX_DUMPED_BYTES) {
        row->values = memset(allocate(row->count, sizeof(float)), 0xFF, row->count * sizeof(float));
        rows->dumped_bytes += row->count * sizeof(float);
    }
    if (row->values)
        memcpy(row->values + dump->first, dump->values.items, dump->values.count * sizeof(float));
    else
        rows->left_out += dump->first == 0;
}

static void on_values(void *state, const struct track *track, const struct event *event)
{
    struct rows *rows = state;
    size_t *latest = vector_at(&rows->latest, track->serial % THREADS_TOLD_APART);
    struct row *row = *latest ? &rows->all.items[*latest - 1] : NULL;
    if (event->kind == EVENT_DUMP) {
        if (row)
            fill_values(rows, row, event->subject, &event->fields->dump);
        return;
    }
    if (!(rows->only_dumped && row && !row->values)) {
        row = rows->all.count < MAX_ROWS ? vector_push(&rows->all) : NULL;
        rows->left_out += !row;
        *latest = row ? rows->all.count : 0;
    }
    if (row)
        *row = row_of(track, event);
    if (row && event->kind == EVENT_VALUES)
        fill_row(row, &event->fields->values);
    else if (row && !rows->only_dumped)
        fill_routing(row, &event->fields->experts);
}

struct rows *rows_begin(struct trace *trace, bool only_dumped)
{
    struct rows *rows = NEW(struct rows);
    *rows = (struct rows){trace, only_dumped, .inputs = inputs_begin(trace)};
    trace_observe(trace, (struct observer){rows, .on_values = on_values});
    return rows;
}

static int by_time(const void *a, const void *b)
{
    const struct row *left = a;
    const struct row *right = b;
    int orders[] = {ORDER(left->pass, right->pass), ORDER(left->order, right->order),
                    ORDER(left->request, right->request), ORDER(left->position, right->position)};
    return first_order(orders, COUNT_OF(orders));
}

void rows_sort_by_time(struct rows *rows)
{
    vector_sort(&rows->all, by_time);
}
