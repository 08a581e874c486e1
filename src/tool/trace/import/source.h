/* The bytes of a file, which may be compressed with gzip. */
#ifndef TOOL_TRACE_IMPORT_SOURCE_H
#define TOOL_TRACE_IMPORT_SOURCE_H

#include "core/common.h"

/* Gives the next bytes, valid until the next call; none at the end. */
struct source {
    struct text (*next)(void *state);
    void *state;
};

/* `path` is for messages. A stream that is cut gives what it has. */
struct source source_inflated(struct source compressed, const char *path);

#endif
