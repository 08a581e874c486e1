/* Another profiler's events, between reading them and writing them.
 *
 * They come in any order, so they go through sorters, each of which serves one step:
 *
 *     edges → pairs.c → correlated → queues.c → placed → nesting.c → conversion.c
 *
 * An item skips the steps that do not concern it. */
#ifndef TOOL_TRACE_IMPORT_ITEMS_H
#define TOOL_TRACE_IMPORT_ITEMS_H

#include "core/format/events.h"
#include "tool/base/map.h"
#include "tool/trace/import/omissions.h"
#include "tool/trace/import/sorter.h"

struct foreign_thread {
    uint32_t process; /* their places */
    uint32_t tid;
    uint32_t name;
};

struct foreign_process {
    uint32_t pid;
    uint32_t name;
};

struct foreign_counter {
    uint32_t first_series; /* + 1 */
    bool has_several;
};

struct items {
    struct sorter *edges;
    struct sorter *correlated;
    struct sorter *placed;
    struct sorter *operations; /* copies of those, which tell a wrapper from a graph */
    bool has_wrappers;
    uint32_t count;
    struct map texts;                /* number 0 is empty */
    char payload[EVENT_MAX_PAYLOAD]; /* of the item that is being made */
    VECTOR(struct foreign_thread) threads;
    VECTOR(struct foreign_process) processes;
    VECTOR(struct foreign_counter) counters; /* by name */
    const char *producer;                    /* or NULL */
    struct map operands;                     /* as operands.h has them */
    struct map category_names;
    VECTOR(uint32_t) category_fits; /* by those: for dialects.c */
    struct map device_ids;
    VECTOR(uint32_t) device_names;
    int64_t first_time;
    int64_t base_ns; /* of its clock, since 1970 */
    struct omissions omissions;
    bool is_cut;
};

/* The rest must be zeroed. */
void items_begin(struct items *items);

/* Makes `payload`, and gives the item its size. */
void item_encode(struct items *items, struct item *item, enum event_kind kind, const void *fields);

/* Takes an item that is whole, unlike an edge. */
void items_add(struct items *items, const struct item *item, const char *payload);

/* The steps after reading, in this order. */
extern const struct sort_order by_track;
void items_pair(struct items *items);

extern const struct sort_order by_correlation;
void items_join_queues(struct items *items);

struct conversion;
extern const struct sort_order by_thread_and_time;
extern const struct sort_order by_thread_latest_first;
void items_nest(struct items *items, struct conversion *conversion);

#endif
