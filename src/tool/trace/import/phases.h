/* What each of Chrome's phases becomes. */
#ifndef TOOL_TRACE_IMPORT_PHASES_H
#define TOOL_TRACE_IMPORT_PHASES_H

#include "tool/trace/import/event.h"

/* Set the first, and zero the rest. */
struct import {
    const char *path;
    struct items items;
    struct chrome_event event;
    struct map process_keys;
    struct map thread_keys;
    struct map async_keys;
    string_builder key;
};

/* Takes `event`. */
void import_event(struct import *import);

/* After the last one. */
void import_name_counters(struct items *items);

#endif
