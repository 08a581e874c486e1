/* Tells a recording that still runs from one that was cut short, and finds those that run.
 *
 * `sonde record` holds a lock on its file, which goes when it does and leaves nothing behind.
 * Readers only ask about the lock, so they can never hold a recorder up. */
#ifndef TOOL_TRACE_RUNNING_H
#define TOOL_TRACE_RUNNING_H

#include "tool/base/vector.h"

/* Until `file` is closed. On a file system without locks it does nothing. */
void running_mark(int file);
void running_unmark(int file);

/* `file` is open on `path`. A program that records itself counts too. */
bool running_holds(const char *path, int file);
bool running_is_writing(const char *path);

/* A recording goes to PATH.partial, PATH.partial2, … while PATH holds an earlier one. */
#define PARTIAL_SUFFIX ".partial"

/* The PATH.partial that a recording is writing, to replace PATH when it ends; or NULL. */
const char *running_replacement(const char *path);

/* The file that a recording by this name is being written to, or NULL. */
const char *running_under(const char *path);

struct running_recording {
    const char *path;
    uint64_t pid; /* of `sonde record` */
};

typedef VECTOR(struct running_recording) running_recordings;

/* Of all the processes that this user may look into. */
running_recordings running_find(void);

#endif
