/* An event as a sink or a reader gets it. docs/format.md lists the types and their fields. */
#ifndef SONDE_EVENT_H
#define SONDE_EVENT_H

#include <sonde/base.h>

enum {
    SONDE_FIELD_NULL = 0, /* not measured */
    SONDE_FIELD_INT = 1,
    SONDE_FIELD_UINT = 2,
    SONDE_FIELD_REAL = 3,
    SONDE_FIELD_TEXT = 4,
    SONDE_FIELD_INTS = 5,
    SONDE_FIELD_FLOATS = 6,
    SONDE_FIELD_HANDLE = 7 /* in `u`: an address or the like, which may use all 64 bits */
};

typedef struct sonde_field {
    const char *name;
    uint32_t type;        /* SONDE_FIELD_*; skip one that you do not know */
    uint32_t is_argument; /* it is one of the program's own, from sonde_int() and its siblings */
    size_t count;         /* of a list's items, or of a text's bytes, which a NUL follows */
    union {
        int64_t i;
        uint64_t u;
        double real;
        const char *text;
        const int64_t *ints;
        const float *floats;
    } value;
} sonde_field;

/* It and all that it points to last for the call. Later versions may add members at the end. */
typedef struct sonde_event {
    const char *type; /* "begin", "end", "counter", "token" and so on */
    const char *name; /* of the span, counter or node; "" if the type has none */
    uint64_t time_ns; /* since the recording began */
    uint32_t pid;
    uint32_t tid; /* 0 for an event of the whole process */
    const sonde_field *fields;
    size_t field_count;
} sonde_event;

#endif
