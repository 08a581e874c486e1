/* The slices of a few tokens, for their timelines. */
#include "tool/analysis/operations/node_totals.h"
#include "tool/page/page.h"
#include "tool/timeline/timeline.h"

enum {
    MOST_SLICES = 120000,
    MOST_IN_ONE = 30000, /* so that the first three always fit */
    MOST_KINDS = 20000
};

/* All that its slices share. It has no padding. */
struct kind {
    const struct timeline_lane *lane;
    const char *category;
    uint64_t node;
    uint64_t name;
    uint64_t depth;
    int64_t layer;
};

struct kept_slice {
    uint32_t kind;
    int64_t start; /* from the token's */
    uint64_t duration;
};

struct kept {
    VECTOR(struct kept_slice) slices;
    uint64_t left_out;
};

struct gathering {
    const struct close_up *wanted;
    struct kept *kept;
    size_t count; /* of those that there is still room for */
    size_t slices;
    struct map names;
    struct map kind_keys;
    VECTOR(struct kind) kinds;
};

static void keep(struct gathering *gathering, size_t which, const struct slice *slice)
{
    struct kept *kept = &gathering->kept[which];
    /* The last places are for the spans around the nodes, which end after them. */
    size_t room = slice->node ? MOST_IN_ONE - MOST_IN_ONE / 16 : MOST_IN_ONE;
    if (kept->slices.count >= room || gathering->kinds.count == MOST_KINDS) {
        kept->left_out++;
        return;
    }
    struct kind kind = {slice->lane,  slice->category,
                        slice->node,  map_number(&gathering->names, slice->name),
                        slice->depth, slice->layer};
    uint32_t number = map_number_of(&gathering->kind_keys, kind);
    *vector_at(&gathering->kinds, number) = kind;
    *vector_push(&kept->slices) = (struct kept_slice){
        number, (int64_t)(slice->start - gathering->wanted[which].start), slice->duration};
    for (gathering->slices++; gathering->slices > MOST_SLICES;) {
        struct kept *last = &gathering->kept[--gathering->count];
        gathering->slices -= last->slices.count;
        release(last->slices.items);
    }
}

static void on_end(void *state, const struct slice *slice)
{
    struct gathering *gathering = state;
    for (size_t i = 0; slice->lane->kind != LANE_SEQUENCE && i < gathering->count; i++) {
        const struct close_up *wanted = &gathering->wanted[i];
        if (slice->start < wanted->end && slice->start + slice->duration > wanted->start)
            keep(gathering, i, slice);
    }
}

static void add_kinds(const struct gathering *gathering, const struct trace *trace,
                      struct result *result)
{
    static const struct table_column columns[] = {{"lane"},  {"lane_kind"}, {"lane_name"},
                                                  {"depth"}, {"category"},  {"name"},
                                                  {"label"}, {"layer"},     {0}};
    struct table *table = result_figure(result, "slice_kinds", columns);
    vector_each (kind, &gathering->kinds)
        table_add(table, uint_value(kind->lane->id), string_value(lane_kind_name(kind->lane->kind)),
                  text_value(kind->lane->name), uint_value(kind->depth),
                  string_value(kind->category), text_value(gathering->names.keys.items[kind->name]),
                  string_value(kind->node ? op_label(&trace->nodes.items[kind->node]) : NULL),
                  count_value(kind->layer));
}

void add_close_ups(const char *path, const close_ups *wanted, struct result *result)
{
    static const struct table_column columns[] = {{"bar"}, {"slices"}, {"left_out"}, {0}};
    static const struct table_column slice_columns[] = {
        {"kind"}, {"start_ns"}, {"duration_ns"}, {0}};
    struct gathering gathering = {wanted->items, allocate(wanted->count, sizeof(struct kept)),
                                  wanted->count};
    struct trace *trace = trace_new(path);
    timeline_read(trace, (struct window){0},
                  (struct timeline_sink){&gathering, .on_end = on_end, .wants_workers = true});
    add_kinds(&gathering, trace, result);
    struct table *table = result_figure(result, "close_ups", columns);
    struct table *slices = result_figure(result, "slices", slice_columns);
    for (size_t i = 0; i < gathering.count; i++) {
        const struct kept *kept = &gathering.kept[i];
        table_add(table, uint_value(wanted->items[i].bar), uint_value(kept->slices.count),
                  uint_value(kept->left_out));
        vector_each (slice, &kept->slices)
            table_add(slices, uint_value(slice->kind), int_value(slice->start),
                      uint_value(slice->duration));
    }
}
