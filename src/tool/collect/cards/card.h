/* What the readers of a GPU's sensors share. They run on a thread that has no job, so they allocate
 * nothing and cannot fail. */
#ifndef TOOL_COLLECT_CARDS_CARD_H
#define TOOL_COLLECT_CARDS_CARD_H

#include "core/format/events.h"

enum {
    MOST_CARDS = 16, /* of each source */
    CARD_ADDRESS_SIZE = 32,
    CARD_NAME_SIZE = 96
};

/* It can be copied: the event's own texts stay empty until it is written. */
struct card_reading {
    char address[CARD_ADDRESS_SIZE];
    char name[CARD_NAME_SIZE];
    struct card_event event;
};

static inline struct card_reading card_unread(void)
{
    return (struct card_reading){.event = {.memory_total = UNKNOWN,
                                           .memory_used = UNKNOWN,
                                           .bandwidth = UNKNOWN,
                                           .clock_mhz = UNKNOWN,
                                           .max_clock_mhz = UNKNOWN,
                                           .memory_clock_mhz = UNKNOWN,
                                           .power_mw = UNKNOWN,
                                           .power_limit_mw = UNKNOWN,
                                           .default_power_limit_mw = UNKNOWN,
                                           .energy_mj = UNKNOWN,
                                           .celsius = UNKNOWN,
                                           .busy = UNKNOWN,
                                           .throttling = UNKNOWN}};
}

#endif
