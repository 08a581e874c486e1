/* Another profiler's events, between reading them and writing them.
 *
 * They come in any order, so all are held: 64 bytes each, and their arguments. */
#ifndef TOOL_TRACE_IMPORT_ITEMS_H
#define TOOL_TRACE_IMPORT_ITEMS_H

#include "core/format/events.h"
#include "tool/base/map.h"

enum item_type {
    ITEM_SPAN,
    ITEM_OP,     /* a framework's; those inside it are spans, so that operations add up */
    ITEM_LAUNCH, /* a call of a GPU runtime */
    ITEM_POINT,  /* one event of `kind` */
    ITEM_DEVICE  /* the same, but a device's; its thread is its queue's */
};

#define NEVER INT64_MAX

/* The times are nanoseconds on the file's own clock. Texts are numbers in `texts`. */
struct item {
    int64_t start;
    int64_t end;     /* NEVER for a span that did not */
    uint64_t number; /* a correlation or a flow's id */
    size_t payload;  /* its place in `payloads` */
    uint32_t payload_size;
    uint32_t serial; /* in the file */
    uint32_t thread;
    uint32_t name;
    uint32_t op;
    uint32_t backend; /* or for work on a device, its number */
    uint8_t type;
    uint8_t kind;
};

struct foreign_thread {
    uint32_t process; /* their places */
    uint32_t tid;
    uint32_t name;
    VECTOR(size_t) open; /* items that a B has begun */
};

struct foreign_process {
    uint32_t pid;
    uint32_t name;
};

struct items {
    VECTOR(struct item) list;
    struct map texts; /* number 0 is empty */
    string_builder payloads;
    VECTOR(struct foreign_thread) threads;
    VECTOR(struct foreign_process) processes;
    const char *producer; /* or NULL */
    uint32_t device_name;
    int64_t first_time;
    int64_t base_ns; /* of its clock, since 1970 */
    uint64_t skipped;
    bool is_cut;
};

/* Where the payload is then. */
size_t items_encode(string_builder *payloads, enum event_kind kind, const void *fields);

struct text items_as_trace(struct items *items);

#endif
