/* An event's fields to bytes and back, driven by the schema. */
#ifndef CORE_FORMAT_PAYLOAD_H
#define CORE_FORMAT_PAYLOAD_H

#include "core/format/events.h"
#include "core/format/varint.h"

struct encoder {
    uint8_t *out;    /* NULL, with no capacity, to measure */
    size_t capacity; /* bytes beyond it are counted in `size` but not written */
    bool omit_content;
    size_t size;
    bool cut; /* something was longer than its limit */
};

/* `fields` points to the kind's struct. */
void payload_encode(struct encoder *encoder, enum event_kind kind, const void *fields);

/* Room for the lists of any one event: an item takes a byte at least. */
struct list_space {
    int64_t items[EVENT_MAX_PAYLOAD];
    float floats[EVENT_MAX_PAYLOAD / sizeof(float)];
    int16_t shorts[EVENT_MAX_PAYLOAD / sizeof(int16_t)];
};

/* Fields that the payload lacks are empty, 0 or UNKNOWN; bytes after the known ones are ignored.
 * The result points into `payload` and `space`. Returns false for a malformed payload. */
bool payload_decode(enum event_kind kind, struct text payload, union event_fields *fields,
                    struct list_space *space);

struct decoded_arg {
    struct text name;
    uint64_t type; /* SONDE_ARG_* */
    union {
        int64_t i;
        uint64_t u;
        double real;
        struct text text;
    };
};

/* Reads one argument from a cursor over `struct args.encoded`. Returns false at the end. */
bool args_next(struct cursor *cursor, struct decoded_arg *arg);

#endif
