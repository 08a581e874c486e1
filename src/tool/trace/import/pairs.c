/* Gives each begin its end. They are sorted by time first, since a file may have any order. */
#include "core/format/payload.h"
#include "tool/trace/import/items.h"

/* Two stacks lead through the begins: that of a track, and that of a name on a track. Their links
 * are an edge's index + 1. A begin that has ended leaves a stack when it comes to the top. */
enum stack {
    OF_TRACK,
    OF_NAME
};

struct pairing {
    struct items *items;
    struct begin {
        uint32_t below[2];
        bool has_ended;
    } * begins;               /* by edge */
    VECTOR(uint32_t) tops[2]; /* by track, and by its number in `names` */
    struct map names;
};

static int by_time(const void *first, const void *second)
{
    const struct edge *a = first;
    const struct edge *b = second;
    return a->time != b->time ? ORDER(a->time, b->time) : ORDER(a->serial, b->serial);
}

static uint32_t *top_of(struct pairing *pairing, const struct edge *edge, enum stack stack)
{
    uint32_t key[] = {edge->is_async, edge->track, edge->name};
    size_t at = stack == OF_NAME ? map_number_of(&pairing->names, key)
                                 : 2 * (size_t)edge->track + edge->is_async;
    uint32_t *top = vector_at(&pairing->tops[stack], at);
    while (*top && pairing->begins[*top - 1].has_ended)
        *top = pairing->begins[*top - 1].below[stack];
    return top;
}

/* An end needs no name. On a thread, one with a name that nothing there has had is as good as none.
 */
static enum stack stack_for(const struct pairing *pairing, const struct edge *end)
{
    uint32_t key[] = {end->is_async, end->track, end->name};
    return end->name && (end->is_async || map_holds_of(&pairing->names, key)) ? OF_NAME : OF_TRACK;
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

static void merge_args(struct items *items, struct item *item, const struct edge *end)
{
    struct encoded_args args = {0};
    gather_args(&args, items->payloads.items + item->payload, item->payload_size);
    gather_args(&args, items->payloads.items + end->payload, end->payload_size);
    char count = (char)MIN(args.count, EVENT_MAX_ARGS);
    items->omissions.arguments += args.count - (size_t)count;
    string_builder merged = {0};
    append(&merged, (struct text){&count, 1});
    for (int i = 0; i < count; i++)
        append(&merged, args.wholes[i]);
    item->payload = items->payloads.count;
    item->payload_size = (uint32_t)merged.count;
    append(&items->payloads, built(&merged));
    release(merged.items);
}

static void end_item(struct items *items, struct item *item, const struct edge *end)
{
    if (end->is_unfinished)
        return;
    if (end->payload_size > 0)
        merge_args(items, item, end);
    item->end = end->time;
    if (item->type != ITEM_ASYNC)
        return;
    items->omissions.arguments += item_arg_count(items, item);
    item_encode(items, item, EVENT_RANGE,
                &(struct range_event){(uint64_t)(item->end - item->start)});
    item->type = ITEM_POINT;
    item->kind = EVENT_RANGE;
    item->start = item->end;
}

void items_pair(struct items *items)
{
    struct pairing pairing = {items, allocate(items->edges.count, sizeof *pairing.begins)};
    vector_sort(&items->edges, by_time);
    for (uint32_t i = 0; i < items->edges.count; i++) {
        const struct edge *edge = &items->edges.items[i];
        for (enum stack stack = OF_TRACK; !edge->is_end && stack <= OF_NAME; stack++) {
            uint32_t *top = top_of(&pairing, edge, stack);
            pairing.begins[i].below[stack] = *top;
            *top = i + 1;
        }
        if (!edge->is_end)
            continue;
        uint32_t begin = *top_of(&pairing, edge, stack_for(&pairing, edge));
        items->omissions.events[SKIP_NO_BEGIN] += !begin;
        if (begin) {
            pairing.begins[begin - 1].has_ended = true;
            end_item(items, &items->list.items[items->edges.items[begin - 1].item], edge);
        }
    }
    release(pairing.begins);
    release(items->edges.items);
}
