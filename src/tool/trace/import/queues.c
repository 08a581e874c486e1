/* Work and its launch meet only within a process, so a queue joins that of its launches. */
#include "tool/trace/import/items.h"

/* Processes are their place + 1 here, and 0 is none. */
static const uint32_t SEVERAL = UINT32_MAX;

/* Work comes first, then launches, and then flows. */
static struct sort_key correlation_key(const struct item *item)
{
    return (struct sort_key){item->correlation, item->type == ITEM_DEVICE ? 0 : item->type};
}

const struct sort_order by_correlation = {correlation_key};

struct joining {
    struct items *items;
    struct queue {
        uint32_t owner;
        uint64_t work;       /* with the present correlation */
    } * queues;              /* by thread */
    uint64_t *last_launched; /* by the place of a process: a correlation */
    bool is_in_doubt;

    /* Of the present correlation. */
    uint64_t correlation;
    uint32_t launcher;
    VECTOR(uint32_t) executors; /* threads */
};

static void include(uint32_t *processes, uint32_t process)
{
    *processes = !*processes || *processes == process ? process : SEVERAL;
}

static uint32_t process_of_queue(const struct joining *joining, uint32_t thread)
{
    uint32_t owner = joining->queues[thread].owner;
    return owner && owner != SEVERAL ? owner - 1 : joining->items->threads.items[thread].process;
}

/* Where merged files use a correlation twice, a queue's other work may still tell whose it is. */
static void find_owner(struct joining *joining, uint32_t thread)
{
    uint32_t *owner = &joining->queues[thread].owner;
    if (joining->launcher != SEVERAL)
        include(owner, joining->launcher);
    joining->is_in_doubt |= joining->launcher == SEVERAL || *owner == SEVERAL;
}

static void count_untied(struct joining *joining, uint32_t thread)
{
    if (joining->last_launched[process_of_queue(joining, thread)] != joining->correlation)
        joining->items->omissions.untied += joining->queues[thread].work;
}

static void note(struct joining *joining, const struct item *item)
{
    uint32_t process = joining->items->threads.items[item->thread].process;
    if (item->type == ITEM_DEVICE && joining->queues[item->thread].work++ == 0)
        *vector_push(&joining->executors) = item->thread;
    if (item->type == ITEM_LAUNCH) {
        include(&joining->launcher, process + 1);
        joining->last_launched[process] = item->correlation;
    }
}

/* A launch keeps its correlation if any work has it. A flow that only says what a correlation does
 * would be drawn twice. */
static void pass_on(struct joining *joining, const struct item *item)
{
    bool is_executed = joining->executors.count > 0;
    struct item copy = *item;
    copy.correlation = is_executed ? item->correlation : 0;
    if (item->type == ITEM_LAUNCH || (!is_executed && !joining->launcher))
        sorter_add(joining->items->placed, &copy, sorted_payload(item));
}

/* `judge` gets each queue that did the work of a launch. */
static void each_correlation(struct joining *joining, bool passes_on,
                             void (*judge)(struct joining *joining, uint32_t thread))
{
    struct sorter *sorter = joining->items->correlated;
    sorter_rewind(sorter);
    for (const struct item *item = sorter_next(sorter); item;) {
        joining->correlation = item->correlation;
        for (; item && item->correlation == joining->correlation; item = sorter_next(sorter)) {
            note(joining, item);
            if (passes_on)
                pass_on(joining, item);
        }
        vector_each (thread, &joining->executors) {
            if (joining->launcher)
                judge(joining, *thread);
            joining->queues[*thread].work = 0;
        }
        joining->launcher = 0;
        joining->executors.count = 0;
    }
}

void items_join_queues(struct items *items)
{
    struct joining joining = {items, allocate(items->threads.count, sizeof *joining.queues),
                              allocate(items->processes.count, sizeof *joining.last_launched)};
    each_correlation(&joining, true, find_owner);
    if (joining.is_in_doubt)
        each_correlation(&joining, false, count_untied);
    for (uint32_t i = 0; i < items->threads.count; i++)
        items->threads.items[i].process = process_of_queue(&joining, i);
    sorter_clear(items->correlated);
}
