/* The bytes of a file, which may be compressed with gzip. */
#ifndef TOOL_TRACE_IMPORT_SOURCE_H
#define TOOL_TRACE_IMPORT_SOURCE_H

#include "core/common.h"

/* Gives the next bytes, valid until the next call; none at the end. */
struct source {
    struct text (*next)(void *state);
    void *state;
};

/* `start`, and then what is left of the file, whose bytes are added to `size`. */
struct source source_of_file(struct text start, int file, const char *path, uint64_t *size);

/* `path` is for messages. A stream that is cut gives what it has. */
struct source source_inflated(struct source compressed, const char *path);

#endif
