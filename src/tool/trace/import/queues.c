/* Work and its launch meet only within a process, so a queue joins that of its launches. */
#include "tool/trace/import/items.h"

/* Processes are their place + 1 here, and 0 is none. */
static const uint32_t SEVERAL = UINT32_MAX;

struct launchers {
    struct map correlations;
    VECTOR(uint32_t) processes; /* by correlation */
    struct map pairs;           /* of a correlation and a process */
};

static void include(uint32_t *processes, uint32_t process)
{
    *processes = !*processes || *processes == process ? process : SEVERAL;
}

static uint32_t launcher_of(const struct launchers *launchers, const struct item *item)
{
    struct text key = {(const char *)&item->correlation, sizeof item->correlation};
    int64_t number = map_find(&launchers->correlations, key);
    return (size_t)number < launchers->processes.count ? launchers->processes.items[number] : 0;
}

/* Where merged files use a correlation twice, a queue's other work may still tell whose it is. */
static void move_queues(struct items *items, const struct launchers *launchers)
{
    uint32_t *owners = allocate(items->threads.count, sizeof *owners);
    vector_each (item, &items->list) {
        if (item->type != ITEM_DEVICE || !item->correlation)
            continue;
        map_number_of(&items->executed, item->correlation);
        uint32_t process = launcher_of(launchers, item);
        if (process && process != SEVERAL)
            include(&owners[item->thread], process);
    }
    for (size_t i = 0; i < items->threads.count; i++) {
        if (owners[i] && owners[i] != SEVERAL)
            items->threads.items[i].process = owners[i] - 1;
    }
}

void items_join_queues(struct items *items)
{
    struct launchers launchers = {0};
    vector_each (item, &items->list) {
        if (item->type != ITEM_LAUNCH || !item->correlation)
            continue;
        uint64_t pair[] = {item->correlation, items->threads.items[item->thread].process};
        map_number_of(&launchers.pairs, pair);
        uint32_t number = map_number_of(&launchers.correlations, item->correlation);
        include(vector_at(&launchers.processes, number), (uint32_t)pair[1] + 1);
    }
    move_queues(items, &launchers);
    size_t kept = 0;
    vector_each (item, &items->list) {
        uint64_t pair[] = {item->correlation, items->threads.items[item->thread].process};
        bool has_launch = item->type >= ITEM_POINT && launcher_of(&launchers, item);
        items->omissions.untied +=
            item->type == ITEM_DEVICE && has_launch && !map_holds_of(&launchers.pairs, pair);
        /* A flow that only says what a correlation does would be drawn twice. */
        if (item->type != ITEM_POINT ||
            !(has_launch || map_holds_of(&items->executed, item->correlation)))
            items->list.items[kept++] = *item;
    }
    items->list.count = kept;
}
