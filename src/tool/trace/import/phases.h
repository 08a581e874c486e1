/* What each of Chrome's phases becomes. */
#ifndef TOOL_TRACE_IMPORT_PHASES_H
#define TOOL_TRACE_IMPORT_PHASES_H

#include "tool/trace/import/event.h"

enum {
    RECENT_THREAD_BITS = 8
};

/* Set the first, begin the second, and zero the rest. */
struct import {
    const char *path;
    struct items items;
    struct chrome_event event;
    struct map process_keys;
    struct map thread_keys;
    struct recent_thread {
        uint64_t pid;
        uint64_t tid;
        uint32_t place;
    } recent_threads[1 << RECENT_THREAD_BITS];
    const struct phase_rule *rules[UINT8_MAX + 1]; /* by letter, once it has come */
    string_builder key;
};

/* Takes `event`. */
void import_event(struct import *import);

#endif
