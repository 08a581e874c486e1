/* Sends each item to the sorter of its next step. */
#include "tool/trace/import/items.h"

#include "core/format/payload.h"

void items_begin(struct items *items)
{
    items->edges = sorter_new(by_track, SORTER_MEMORY);
    items->correlated = sorter_new(by_correlation, SORTER_MEMORY);
    items->placed = sorter_new(by_thread_and_time, SORTER_MEMORY);
    items->operations = sorter_new(by_thread_latest_first, SORTER_MEMORY);
    map_number(&items->texts, text_of(""));
    items->first_time = NEVER;
}

void item_encode(struct items *items, struct item *item, enum event_kind kind, const void *fields)
{
    struct encoder encoder = {(uint8_t *)items->payload, sizeof items->payload};
    payload_encode(&encoder, kind, fields);
    items->omissions.shortened += encoder.cut;
    item->payload_size = (uint16_t)MIN(encoder.size, sizeof items->payload);
}

static void add_without_payload(struct sorter *sorter, struct item item)
{
    item.payload_size = 0;
    sorter_add(sorter, &item, NULL);
}

void items_add(struct items *items, const struct item *item, const char *payload)
{
    bool awaits_join = item->correlation && (item->type == ITEM_LAUNCH || item->type >= ITEM_POINT);
    sorter_add(awaits_join ? items->correlated : items->placed, item, payload);
    if (awaits_join && item->type == ITEM_DEVICE)
        add_without_payload(items->correlated, *item);
    if ((item->type == ITEM_WRAPPER || item->type == ITEM_OP) && item->end != NEVER)
        add_without_payload(items->operations, *item);
    items->has_wrappers |= item->type == ITEM_WRAPPER;
}
