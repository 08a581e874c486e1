/* A slice, an instant or another event of an import. */
#ifndef TOOL_TRACE_IMPORT_ITEM_H
#define TOOL_TRACE_IMPORT_ITEM_H

#include "core/common.h"

/* Of two that have the same times, the earlier type is the outer one. */
enum item_type {
    ITEM_SPAN,
    ITEM_ASYNC,   /* until its end is found, which makes it a point of kind EVENT_RANGE */
    ITEM_GRAPH,   /* a span that the framework lists as an operation, and that runs others */
    ITEM_WRAPPER, /* an operation, or a graph if it proves to hold any */
    ITEM_OP,      /* a framework's; those inside it are spans, so that operations add up */
    ITEM_LAUNCH,  /* a call of a GPU runtime */
    ITEM_POINT,   /* one event of `kind` */
    ITEM_DEVICE   /* the same, but a device's; its thread is its queue's, or its launch's */
};

#define NEVER INT64_MAX

/* Of a slice that comes as two events. */
enum edge {
    EDGE_BEGIN,
    EDGE_END,
    EDGE_UNFINISHED /* an end that only closes what the recording left open */
};

/* The times are nanoseconds on the file's own clock. Texts are numbers in `texts`. */
struct item {
    uint16_t payload_size;
    uint16_t thread;
    uint8_t type;
    uint8_t kind;
    uint16_t edge;
    union {
        uint32_t serial; /* in the file */
        uint32_t lane;   /* once it has one: 0, or a twin of its thread */
    };
    uint32_t name;
    uint32_t op;      /* or for a counter, its series */
    uint32_t backend; /* or for work on a device, its number */
    int64_t start;
    union {
        int64_t end;        /* NEVER for a span that did not */
        uint32_t edge_name; /* of an edge: as the file has it, before a dialect renames it */
    };
    union {
        uint64_t correlation;
        uint64_t operands; /* of an operation: their number in `operands` + 1, or 0 */
        uint64_t async_id; /* of an ITEM_ASYNC that is an edge: a hash */
    };
};

/* Of a payload of arguments, which begins with their number. */
static inline size_t item_arg_count(const struct item *item, const char *payload)
{
    return item->payload_size ? (uint8_t)payload[0] : 0;
}

enum {
    ITEM_WORDS = sizeof(struct item) / sizeof(uint64_t),
    /* The next two may touch so many bytes, though they take fewer. */
    PACKED_ITEM_ROOM = sizeof(struct item) + ITEM_WORDS / 2
};

/* Writes how it differs from the one before. Returns the size of that. */
size_t item_pack(char *out, const struct item *item, const struct item *before);

/* Turns the one before into the next. Returns the same size. */
size_t item_unpack(const char *packed, struct item *item);

#endif
