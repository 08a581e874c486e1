/* Decides which of a thread's slices are operations, and which lies in which.
 *
 * A thread's spans must nest, so one that overlaps another goes to a twin of the thread. */
#include "tool/trace/import/conversion.h"

enum {
    /* A start and a duration in whole microseconds may end a slice this long after its parent. */
    ROUNDING_NS = 1000,
    /* So many twins are searched for a free one, before another is made. */
    TWINS_TRIED = 64
};

static struct sort_key time_key(const struct item *item)
{
    return (struct sort_key){item->thread, key_of_time(item->start)};
}

/* A longer slice is the outer one, and a point lies inside both. */
static int outer_first(const struct item *a, const struct item *b)
{
    int orders[] = {ORDER(b->end, a->end), ORDER(a->type, b->type), ORDER(a->serial, b->serial)};
    return first_order(orders, COUNT_OF(orders));
}

static struct sort_key reversed_time_key(const struct item *item)
{
    return (struct sort_key){item->thread, ~key_of_time(item->start)};
}

static int inner_first(const struct item *a, const struct item *b)
{
    return -outer_first(a, b);
}

static struct sort_key lane_key(const struct item *item)
{
    return (struct sort_key){item->lane};
}

const struct sort_order by_thread_and_time = {time_key, outer_first};
const struct sort_order by_thread_latest_first = {reversed_time_key, inner_first};

/* Operations */

/* Both have ended, and `inner` begins no earlier. One of no length that the file has first is over
 * when the other begins. */
static bool holds(const struct item *outer, const struct item *inner)
{
    return inner->start < outer->end && inner->end <= outer->end + ROUNDING_NS &&
           (inner->end > outer->start || inner->serial > outer->serial);
}

/* Returns a bit for each serial, which is set for a wrapper that holds an operation. */
static uint8_t *find_graphs(struct items *items)
{
    uint8_t *bits = allocate(items->has_wrappers ? items->count / 8 + 1 : 0, 1);
    struct item next = {.type = ITEM_SPAN}; /* of the operations that take time */
    if (items->has_wrappers)
        sorter_rewind(items->operations);
    for (const struct item *item; items->has_wrappers && (item = sorter_next(items->operations));) {
        if (item->type == ITEM_WRAPPER && next.type != ITEM_SPAN && next.thread == item->thread &&
            holds(item, &next))
            bits[item->serial / 8] |= (uint8_t)(1 << item->serial % 8);
        else if (item->end > item->start)
            next = *item;
    }
    sorter_clear(items->operations);
    return bits;
}

static enum item_type settled_type(const struct item *item, const uint8_t *graph_bits)
{
    if (item->type >= ITEM_GRAPH && item->type <= ITEM_OP && item->end == NEVER)
        return ITEM_SPAN;
    if (item->type == ITEM_WRAPPER)
        return graph_bits[item->serial / 8] >> item->serial % 8 & 1 ? ITEM_GRAPH : ITEM_OP;
    return item->type;
}

/* Of a thread so far. Each is an ITEM_SPAN until there is one. */
struct outermost {
    struct item op;
    struct item graph;
};

/* Keeps the outermost, and adds up the time that graphs spend in none of them. */
static void choose_operation(struct items *items, struct outermost *last, struct item *item)
{
    struct omissions *omissions = &items->omissions;
    double length = (double)(item->end - item->start);
    bool has_op = last->op.type == ITEM_OP;
    bool is_in_graph = last->graph.type == ITEM_GRAPH && holds(&last->graph, item);
    if (has_op && holds(&last->op, item)) {
        item->type = ITEM_SPAN;
    } else if (item->type == ITEM_OP) {
        omissions->in_ops_ns += length;
        omissions->beside_ops_ns -= is_in_graph ? length : 0;
        if (!has_op || item->end > last->op.end)
            last->op = *item;
    } else if (!is_in_graph) {
        omissions->beside_ops_ns += length;
        if (length > omissions->longest_graph_ns) {
            omissions->longest_graph_ns = length;
            omissions->longest_graph = items->texts.keys.items[item->name].bytes;
        }
        last->graph = *item;
    }
}

/* Lanes */

struct slice {
    int64_t start;
    int64_t end;
    uint32_t number;
    uint32_t lane;
};

typedef VECTOR(struct slice) slices;

/* Of one thread. */
struct lanes {
    VECTOR(slices) stacks; /* by lane: each slice lies in the one before */
    slices around;         /* of any lane: each holds the next */
    uint32_t slices_seen;
    uint32_t last_tried;
    uint32_t of_unfinished; /* the lane of the async spans that never end, or 0 */
};

/* The innermost, or NULL. */
static const struct slice *open_at(struct lanes *lanes, uint32_t lane, int64_t time)
{
    slices *stack = vector_at(&lanes->stacks, lane);
    while (stack->count > 0 && stack->items[stack->count - 1].end <= time)
        stack->count--;
    return stack->count > 0 ? &stack->items[stack->count - 1] : NULL;
}

static uint32_t free_lane(struct lanes *lanes, int64_t time)
{
    if (!open_at(lanes, 0, time))
        return 0;
    uint32_t twins = (uint32_t)lanes->stacks.count - 1;
    for (uint32_t i = 0; i < MIN(twins, TWINS_TRIED); i++) {
        lanes->last_tried = lanes->last_tried % twins + 1;
        if (!open_at(lanes, lanes->last_tried, time))
            return lanes->last_tried;
    }
    return twins + 1;
}

static uint64_t length_of(const struct slice *slice)
{
    return (uint64_t)slice->end - (uint64_t)slice->start;
}

/* Its parent is the latest slice that holds it, unless the thread itself has a shorter one. */
static uint32_t lane_for(struct lanes *lanes, const struct item *item)
{
    const struct slice *latest = NULL;
    for (; !latest && lanes->around.count > 0; lanes->around.count -= !latest) {
        const struct slice *last = &lanes->around.items[lanes->around.count - 1];
        latest = last->end >= item->end && last->end > item->start ? last : NULL;
    }
    const struct slice *top = latest ? open_at(lanes, latest->lane, item->start) : NULL;
    if (!top || top->number != latest->number)
        latest = NULL;
    const struct slice *own = open_at(lanes, 0, item->start);
    if (own && own->end >= item->end && (!latest || length_of(own) < length_of(latest)))
        return 0;
    return latest ? latest->lane : free_lane(lanes, item->start);
}

/* Unlike vector_push(), it zeroes nothing, which counts here. */
static void push_slice(slices *stack, const struct slice *slice)
{
    if (stack->count == stack->capacity)
        *vector_push(stack) = *slice;
    else
        stack->items[stack->count++] = *slice;
}

static uint32_t choose_lane(struct lanes *lanes, const struct item *item)
{
    if (item->type >= ITEM_POINT)
        return 0;
    struct slice slice = {item->start, item->end, lanes->slices_seen++};
    if (item->type == ITEM_ASYNC) {
        if (!lanes->of_unfinished)
            lanes->of_unfinished = (uint32_t)lanes->stacks.count;
        slice.lane = lanes->of_unfinished;
    } else {
        slice.lane = lane_for(lanes, item);
        push_slice(&lanes->around, &slice);
    }
    open_at(lanes, slice.lane, item->start);
    push_slice(&lanes->stacks.items[slice.lane], &slice);
    return slice.lane;
}

static void release_lanes(struct lanes *lanes)
{
    vector_each (stack, &lanes->stacks)
        release(stack->items);
    release(lanes->stacks.items);
    release(lanes->around.items);
}

static void convert_twins(struct sorter *twins, struct conversion *conversion)
{
    sorter_rewind(twins);
    for (const struct item *item; (item = sorter_next(twins));)
        conversion_add(conversion, item, sorted_payload(item));
    sorter_clear(twins);
}

void items_nest(struct items *items, struct conversion *conversion)
{
    const uint8_t *graph_bits = find_graphs(items);
    struct sorter *twins = sorter_new((struct sort_order){lane_key}, SORTER_MEMORY);
    sorter_rewind(items->placed);
    for (const struct item *next = sorter_next(items->placed); next;) {
        struct outermost outermost = {0};
        struct lanes lanes = {0};
        vector_push(&lanes.stacks);
        for (uint16_t thread = next->thread; next && next->thread == thread;
             next = sorter_next(items->placed)) {
            struct item item = *next;
            item.type = (uint8_t)settled_type(&item, graph_bits);
            if (item.type == ITEM_OP || item.type == ITEM_GRAPH)
                choose_operation(items, &outermost, &item);
            item.lane = choose_lane(&lanes, &item);
            if (item.lane == 0)
                conversion_add(conversion, &item, sorted_payload(next));
            else
                sorter_add(twins, &item, sorted_payload(next));
        }
        release_lanes(&lanes);
        convert_twins(twins, conversion);
    }
    sorter_clear(items->placed);
}
