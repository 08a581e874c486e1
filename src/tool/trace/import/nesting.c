/* Decides which of a thread's slices are operations, and which lies in which.
 *
 * A thread's spans must nest, so one that overlaps another goes to a twin of the thread. */
#include "tool/trace/import/items.h"

enum {
    /* A start and a duration in whole microseconds may end a slice this long after its parent. */
    ROUNDING_NS = 1000,
    /* So many twins are searched for a free one, before another is made. */
    TWINS_TRIED = 64
};

/* A longer slice is the outer one, and a point lies inside both. */
static int by_thread_and_time(const void *first, const void *second)
{
    const struct item *a = first;
    const struct item *b = second;
    int orders[] = {ORDER(a->thread, b->thread), ORDER(a->start, b->start), ORDER(b->end, a->end),
                    ORDER(a->type, b->type), ORDER(a->serial, b->serial)};
    return first_order(orders, COUNT_OF(orders));
}

static int by_lane(const void *first, const void *second)
{
    const struct item *a = first;
    const struct item *b = second;
    return a->lane != b->lane ? ORDER(a->lane, b->lane) : ORDER(a->serial, b->serial);
}

/* Operations */

/* Both have ended, and `inner` begins no earlier. One of no length that the file has first is over
 * when the other begins. */
static bool holds(const struct item *outer, const struct item *inner)
{
    return inner->start < outer->end && inner->end <= outer->end + ROUNDING_NS &&
           (inner->end > outer->start || inner->serial > outer->serial);
}

static void find_graphs(struct item *items, size_t count)
{
    const struct item *next = NULL; /* of the operations that take time */
    for (size_t i = count; i-- > 0;) {
        struct item *item = &items[i];
        if (item->type < ITEM_GRAPH || item->type > ITEM_OP)
            continue;
        if (item->end == NEVER)
            item->type = ITEM_SPAN;
        if (item->type == ITEM_WRAPPER)
            item->type = next && holds(item, next) ? ITEM_GRAPH : ITEM_OP;
        if (item->type == ITEM_OP && item->end > item->start)
            next = item;
    }
}

/* Keeps the outermost, and adds up the time that graphs spend in none of them. */
static void choose_operations(struct items *all, struct item *items, size_t count)
{
    struct omissions *omissions = &all->omissions;
    const struct item *op = NULL;
    const struct item *graph = NULL;
    for (struct item *item = items; item < items + count; item++) {
        if (item->type != ITEM_OP && item->type != ITEM_GRAPH)
            continue;
        double length = (double)(item->end - item->start);
        bool is_in_graph = graph && holds(graph, item);
        if (op && holds(op, item)) {
            item->type = ITEM_SPAN;
        } else if (item->type == ITEM_OP) {
            omissions->in_ops_ns += length;
            omissions->beside_ops_ns -= is_in_graph ? length : 0;
            op = !op || item->end > op->end ? item : op;
        } else if (!is_in_graph) {
            omissions->beside_ops_ns += length;
            if (length > omissions->longest_graph_ns) {
                omissions->longest_graph_ns = length;
                omissions->longest_graph = all->texts.keys.items[item->name].bytes;
            }
            graph = item;
        }
    }
}

/* Lanes */

/* Slices are their index + 1 here, and 0 is none. */
struct lanes {
    struct item *items;
    uint32_t *parents;
    VECTOR(uint32_t) tops;   /* by lane: the last slice that it got */
    VECTOR(uint32_t) around; /* of any lane: each holds the next */
    uint32_t last_tried;
    uint32_t of_unfinished; /* the lane of the async spans that never end, or 0 */
};

static uint32_t open_at(struct lanes *lanes, uint32_t lane, int64_t time)
{
    uint32_t *top = vector_at(&lanes->tops, lane);
    while (*top && lanes->items[*top - 1].end <= time)
        *top = lanes->parents[*top - 1];
    return *top;
}

static uint32_t free_lane(struct lanes *lanes, int64_t time)
{
    if (!open_at(lanes, 0, time))
        return 0;
    uint32_t twins = (uint32_t)lanes->tops.count - 1;
    for (uint32_t i = 0; i < MIN(twins, TWINS_TRIED); i++) {
        lanes->last_tried = lanes->last_tried % twins + 1;
        if (!open_at(lanes, lanes->last_tried, time))
            return lanes->last_tried;
    }
    return twins + 1;
}

static uint64_t length_of(const struct item *item)
{
    return (uint64_t)item->end - (uint64_t)item->start;
}

/* Its parent is the latest slice that holds it, unless the thread itself has a shorter one. */
static uint32_t lane_for(struct lanes *lanes, const struct item *item)
{
    const struct item *latest = NULL;
    for (; !latest && lanes->around.count > 0; lanes->around.count -= !latest) {
        const struct item *last = &lanes->items[lanes->around.items[lanes->around.count - 1] - 1];
        latest = last->end >= item->end && last->end > item->start ? last : NULL;
    }
    if (latest && open_at(lanes, latest->lane, item->start) != latest - lanes->items + 1)
        latest = NULL;
    uint32_t top = open_at(lanes, 0, item->start);
    const struct item *own = top ? &lanes->items[top - 1] : NULL;
    if (own && own->end >= item->end && (!latest || length_of(own) < length_of(latest)))
        return 0;
    return latest ? latest->lane : free_lane(lanes, item->start);
}

static void choose_lanes(struct item *items, size_t count)
{
    struct lanes lanes = {items, allocate(count, sizeof *lanes.parents)};
    vector_push(&lanes.tops);
    for (uint32_t i = 0; i < count; i++) {
        struct item *item = &items[i];
        item->serial = i;
        if (item->type >= ITEM_POINT)
            continue;
        if (item->type == ITEM_ASYNC) {
            if (!lanes.of_unfinished)
                lanes.of_unfinished = (uint32_t)lanes.tops.count;
            item->lane = lanes.of_unfinished;
        } else {
            item->lane = lane_for(&lanes, item);
            *vector_push(&lanes.around) = i + 1;
        }
        lanes.parents[i] = open_at(&lanes, item->lane, item->start);
        lanes.tops.items[item->lane] = i + 1;
    }
    if (lanes.tops.count > 1)
        qsort(items, count, sizeof *items, by_lane);
    release(lanes.parents);
    release(lanes.tops.items);
    release(lanes.around.items);
}

void items_nest(struct items *items)
{
    vector_sort(&items->list, by_thread_and_time);
    struct item *all = items->list.items;
    for (size_t first = 0, end = 0; first < items->list.count; first = end) {
        while (end < items->list.count && all[end].thread == all[first].thread)
            end++;
        find_graphs(all + first, end - first);
        choose_operations(items, all + first, end - first);
        choose_lanes(all + first, end - first);
    }
}
