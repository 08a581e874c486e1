/* An event in the form of sonde/event.h, for sinks, readers and JSON Lines. */
#ifndef CORE_FORMAT_PUBLIC_EVENT_H
#define CORE_FORMAT_PUBLIC_EVENT_H

#include <sonde/event.h>

#include "core/format/events.h"

enum {
    PUBLIC_MAX_FIELDS = 32
};

/* Holds what the event points to, but for its lists. */
struct public_event {
    sonde_event event;
    sonde_field fields[PUBLIC_MAX_FIELDS];
    int64_t widened[EVENT_MAX_LIST];
    size_t text_size;
    char text[2 * EVENT_MAX_PAYLOAD];
};

/* `head` has no fields yet. */
void public_event_begin(struct public_event *out, sonde_event head);

void public_event_add(struct public_event *out, sonde_field field);
void public_event_add_text(struct public_event *out, const char *name, struct text text);

/* Adds those of a decoded event. */
void public_event_add_fields(struct public_event *out, enum event_kind kind,
                             const union event_fields *fields, uint64_t tick_length);

#endif
