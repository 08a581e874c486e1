/* Gives each begin its end. They are sorted by time first, since a file may have any order. */
#include "core/format/payload.h"
#include "tool/trace/import/items.h"

/* A track is a thread, or an async id. */
static struct sort_key track_key(const struct item *edge)
{
    return (struct sort_key){edge->type == ITEM_ASYNC ? edge->async_id | 1ULL << 63 : edge->thread,
                             key_of_time(edge->start)};
}

const struct sort_order by_track = {track_key};

/* A begin that has not ended is on its track's list, and on the stack of its name. Links are places
 * in `begins`, whose first is the head of that list. */
struct begin {
    struct item item;
    string_builder payload;
    uint32_t earlier;
    uint32_t later;
    uint32_t below;
};

struct name_stack {
    uint64_t track; /* the last one that had a begin of this name */
    uint32_t top;
};

struct pairing {
    struct items *items;
    uint64_t track; /* the present one, from 1 */
    VECTOR(struct begin) begins;
    VECTOR(uint32_t) unused;         /* of those */
    VECTOR(struct name_stack) names; /* by name */
    string_builder merged;
};

static void open_begin(struct pairing *pairing, const struct item *edge)
{
    uint32_t place = pairing->unused.count ? pairing->unused.items[--pairing->unused.count]
                                           : (uint32_t)pairing->begins.count;
    struct begin *begin = vector_at(&pairing->begins, place);
    struct begin *head = &pairing->begins.items[0];
    struct name_stack *stack = vector_at(&pairing->names, edge->edge_name);
    *begin = (struct begin){*edge, begin->payload, head->earlier, 0, stack->top};
    begin->payload.count = 0;
    if (edge->payload_size > 0)
        append(&begin->payload, (struct text){sorted_payload(edge), edge->payload_size});
    pairing->begins.items[head->earlier].later = place;
    head->earlier = place;
    *stack = (struct name_stack){pairing->track, place};
}

/* An end needs no name. On a thread, one with a name that nothing there has had is as good as none.
 */
static uint32_t begin_for(struct pairing *pairing, const struct item *end)
{
    const struct name_stack *stack = vector_at(&pairing->names, end->edge_name);
    bool goes_by_name =
        end->edge_name && (end->type == ITEM_ASYNC || stack->track == pairing->track);
    return goes_by_name ? stack->top : pairing->begins.items[0].earlier;
}

struct encoded_args {
    size_t count;
    struct text names[2 * EVENT_MAX_ARGS];
    struct text wholes[2 * EVENT_MAX_ARGS];
};

/* One that has the name of an earlier one takes its place. */
static void gather_args(struct encoded_args *args, const char *payload, size_t size)
{
    if (size == 0)
        return;
    struct cursor cursor = cursor_over(payload + 1, size - 1);
    const char *start = (const char *)cursor.at;
    for (struct decoded_arg arg; args_next(&cursor, &arg); start = (const char *)cursor.at) {
        size_t at = 0;
        while (at < args->count && !text_equal(args->names[at], arg.name))
            at++;
        args->count = MAX(args->count, at + 1);
        args->names[at] = arg.name;
        args->wholes[at] = (struct text){start, (size_t)((const char *)cursor.at - start)};
    }
}

static const char *merge_args(struct pairing *pairing, struct item *item, const char *payload,
                              const struct item *end)
{
    struct encoded_args args;
    args.count = 0;
    gather_args(&args, payload, item->payload_size);
    gather_args(&args, sorted_payload(end), end->payload_size);
    char count = (char)MIN(args.count, EVENT_MAX_ARGS);
    pairing->items->omissions.arguments += args.count - (size_t)count;
    pairing->merged.count = 0;
    append(&pairing->merged, (struct text){&count, 1});
    for (int i = 0; i < count; i++)
        append(&pairing->merged, args.wholes[i]);
    item->payload_size = (uint16_t)pairing->merged.count;
    return pairing->merged.items;
}

/* Returns its payload. */
static const char *end_item(struct pairing *pairing, struct item *item, const char *payload,
                            const struct item *end)
{
    struct items *items = pairing->items;
    if (end->payload_size > 0)
        payload = merge_args(pairing, item, payload, end);
    item->end = end->start;
    if (item->type != ITEM_ASYNC)
        return payload;
    items->omissions.arguments += item_arg_count(item, payload);
    item_encode(items, item, EVENT_RANGE,
                &(struct range_event){(uint64_t)(item->end - item->start)});
    item->type = ITEM_POINT;
    item->kind = EVENT_RANGE;
    item->start = item->end;
    return items->payload;
}

/* It is the top of its name's stack. `end` may be NULL. */
static void close_begin(struct pairing *pairing, uint32_t place, const struct item *end)
{
    const struct begin *begin = &pairing->begins.items[place];
    pairing->begins.items[begin->earlier].later = begin->later;
    pairing->begins.items[begin->later].earlier = begin->earlier;
    pairing->names.items[begin->item.edge_name].top = begin->below;
    *vector_push(&pairing->unused) = place;
    struct item item = begin->item;
    const char *payload = built(&begin->payload).bytes;
    item.end = NEVER;
    item.correlation = item.type == ITEM_ASYNC ? 0 : item.correlation;
    if (end && end->edge == EDGE_END)
        payload = end_item(pairing, &item, payload, end);
    items_add(pairing->items, &item, payload);
}

static void take_edge(struct pairing *pairing, const struct item *edge)
{
    uint32_t begin = edge->edge == EDGE_BEGIN ? 0 : begin_for(pairing, edge);
    if (edge->edge == EDGE_BEGIN)
        open_begin(pairing, edge);
    else if (begin)
        close_begin(pairing, begin, edge);
    else
        pairing->items->omissions.events[SKIP_NO_BEGIN]++;
}

void items_pair(struct items *items)
{
    struct pairing pairing = {items};
    vector_push(&pairing.begins);
    sorter_rewind(items->edges);
    for (const struct item *edge = sorter_next(items->edges); edge;) {
        pairing.track++;
        for (uint64_t track = track_key(edge).major; edge && track_key(edge).major == track;
             edge = sorter_next(items->edges))
            take_edge(&pairing, edge);
        while (pairing.begins.items[0].earlier)
            close_begin(&pairing, pairing.begins.items[0].earlier, NULL);
    }
    sorter_clear(items->edges);
    vector_each (begin, &pairing.begins)
        release(begin->payload.items);
    release(pairing.begins.items);
}
