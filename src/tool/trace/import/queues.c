/* Work and its launch meet only within a process, so a queue joins that of its launches. The work
 * itself goes to the thread that launched it: threads are written one after another, and a reader
 * remembers only the latest launches. */
#include "tool/trace/import/items.h"

/* Processes are their place + 1 here, and 0 is none. */
static const uint32_t SEVERAL = UINT32_MAX;

/* A copy of the work, which tells a launch that there is some. */
static bool announces_work(const struct item *item)
{
    return item->type == ITEM_DEVICE && item->payload_size == 0;
}

/* Those copies come first, then launches, flows, and the work itself. */
static struct sort_key correlation_key(const struct item *item)
{
    return (struct sort_key){item->correlation, announces_work(item) ? 0 : item->type};
}

const struct sort_order by_correlation = {correlation_key};

struct joining {
    struct items *items;
    uint32_t *owners; /* of queues, by thread */
    struct last_launch {
        uint64_t correlation;
        uint16_t thread;
    } * last_launches; /* by the place of a process */

    /* Of the present correlation. */
    uint32_t launcher;
    bool has_work;
};

static void include(uint32_t *processes, uint32_t process)
{
    *processes = !*processes || *processes == process ? process : SEVERAL;
}

static uint32_t process_of_queue(const struct joining *joining, uint32_t thread)
{
    uint32_t owner = joining->owners[thread];
    return owner && owner != SEVERAL ? owner - 1 : joining->items->threads.items[thread].process;
}

static void note_launch(struct joining *joining, const struct item *item)
{
    uint32_t process = joining->items->threads.items[item->thread].process;
    include(&joining->launcher, process + 1);
    joining->last_launches[process] = (struct last_launch){item->correlation, item->thread};
}

/* Where merged files use a correlation twice, a queue's other work may still tell whose it is. */
static void find_owner(struct joining *joining, const struct item *item)
{
    if (item->type == ITEM_DEVICE && joining->launcher && joining->launcher != SEVERAL)
        include(&joining->owners[item->thread], joining->launcher);
}

static void pass_on_work(struct joining *joining, const struct item *item)
{
    struct last_launch launch = joining->last_launches[process_of_queue(joining, item->thread)];
    bool is_tied = joining->launcher && launch.correlation == item->correlation;
    struct item copy = *item;
    copy.thread = is_tied ? launch.thread : item->thread;
    joining->items->omissions.untied += joining->launcher && !is_tied;
    sorter_add(joining->items->placed, &copy, sorted_payload(item));
}

/* A launch keeps its correlation if any work has it. A flow that only says what a correlation does
 * would be drawn twice. */
static void pass_on(struct joining *joining, const struct item *item)
{
    struct item copy = *item;
    copy.correlation = joining->has_work ? item->correlation : 0;
    if (item->type == ITEM_DEVICE && !announces_work(item))
        pass_on_work(joining, item);
    else if (item->type == ITEM_LAUNCH || (!joining->has_work && !joining->launcher))
        sorter_add(joining->items->placed, &copy, sorted_payload(item));
}

static void each_item(struct joining *joining,
                      void (*take)(struct joining *joining, const struct item *item))
{
    struct sorter *sorter = joining->items->correlated;
    sorter_rewind(sorter);
    for (const struct item *item = sorter_next(sorter); item;) {
        joining->launcher = 0;
        joining->has_work = announces_work(item);
        for (uint64_t correlation = item->correlation; item && item->correlation == correlation;
             item = sorter_next(sorter)) {
            if (item->type == ITEM_LAUNCH)
                note_launch(joining, item);
            take(joining, item);
        }
    }
}

void items_join_queues(struct items *items)
{
    struct joining joining = {items, allocate(items->threads.count, sizeof *joining.owners),
                              allocate(items->processes.count, sizeof *joining.last_launches)};
    each_item(&joining, find_owner);
    each_item(&joining, pass_on);
    for (uint32_t i = 0; i < items->threads.count; i++)
        items->threads.items[i].process = process_of_queue(&joining, i);
    sorter_clear(items->correlated);
}
