/* Another profiler's events, between reading them and writing them.
 *
 * They come in any order, so all are held: 64 bytes each, and their arguments. */
#ifndef TOOL_TRACE_IMPORT_ITEMS_H
#define TOOL_TRACE_IMPORT_ITEMS_H

#include "core/format/events.h"
#include "tool/base/map.h"
#include "tool/trace/import/omissions.h"

/* Of two that have the same times, the earlier type is the outer one. */
enum item_type {
    ITEM_SPAN,
    ITEM_ASYNC,   /* until its end is found, which makes it a point of kind EVENT_RANGE */
    ITEM_GRAPH,   /* a span that the framework lists as an operation, and that runs others */
    ITEM_WRAPPER, /* an operation, or a graph if it proves to hold any */
    ITEM_OP,      /* a framework's; those inside it are spans, so that operations add up */
    ITEM_LAUNCH,  /* a call of a GPU runtime */
    ITEM_POINT,   /* one event of `kind` */
    ITEM_DEVICE   /* the same, but a device's; its thread is its queue's */
};

#define NEVER INT64_MAX

/* The times are nanoseconds on the file's own clock. Texts are numbers in `texts`. */
struct item {
    int64_t start;
    int64_t end; /* NEVER for a span that did not */
    uint64_t correlation;
    size_t payload; /* its place in `payloads` */
    uint32_t payload_size;
    uint32_t serial; /* in the file */
    uint32_t thread;
    uint32_t lane; /* 0, or a twin of its thread */
    uint32_t name;
    uint32_t op;      /* or for a counter, its series */
    uint32_t backend; /* or for work on a device, its number */
    uint8_t type;
    uint8_t kind;
};

/* The begin or the end of a slice that comes as two events. */
struct edge {
    int64_t time;
    size_t item;    /* the one that it begins */
    size_t payload; /* of an end's arguments */
    uint32_t payload_size;
    uint32_t serial;
    uint32_t track; /* a thread, or an async id */
    uint32_t name;
    bool is_async;
    bool is_end;
    bool is_unfinished; /* an end that only closes what the recording left open */
};

struct foreign_thread {
    uint32_t process; /* their places */
    uint32_t tid;
    uint32_t name;
};

struct foreign_process {
    uint32_t pid;
    uint32_t name;
};

struct items {
    VECTOR(struct item) list;
    VECTOR(struct edge) edges;
    struct map texts; /* number 0 is empty */
    string_builder payloads;
    VECTOR(struct foreign_thread) threads;
    VECTOR(struct foreign_process) processes;
    const char *producer; /* or NULL */
    struct map device_ids;
    VECTOR(uint32_t) device_names;
    struct map executed; /* the correlations of the work on devices */
    int64_t first_time;
    int64_t base_ns; /* of its clock, since 1970 */
    struct omissions omissions;
    bool is_cut;
};

/* Gives an item the payload. */
void item_encode(struct items *items, struct item *item, enum event_kind kind, const void *fields);

/* Of a payload of arguments, which begins with their number. */
static inline size_t item_arg_count(const struct items *items, const struct item *item)
{
    return item->payload_size ? (uint8_t)items->payloads.items[item->payload] : 0;
}

/* The steps after reading, in this order. */
void items_pair(struct items *items);
void items_join_queues(struct items *items);
void items_nest(struct items *items); /* sorts them by thread, lane and time */
struct text items_as_trace(struct items *items);

#endif
