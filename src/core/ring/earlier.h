/* Keeps the earlier traces of one name, within a bound.
 *
 * They go to NAME.old, NAME.old2 and so on. Once EARLIER_KEPT of those are traces, the oldest makes
 * way, but never the newest good one. A file that is no trace, or a link, or read-only, or still
 * being written, is neither counted nor removed. */
#ifndef CORE_RING_EARLIER_H
#define CORE_RING_EARLIER_H

#include <limits.h>

#include "core/common.h"

/* The last good trace, and two failures to compare. */
enum {
    EARLIER_KEPT = 3
};

struct trace_judge {
    bool (*is_running)(const char *path);
    bool (*is_good)(const char *path); /* asked only when a trace has to go */
};

struct free_name {
    char path[PATH_MAX];
    bool was_a_trace; /* which has been removed */
};

/* Finds one among PATH+SUFFIX, PATH+SUFFIX+2, …. `coming` is the file that will get that name, or
 * NULL for a new trace. Returns 0 or an errno. */
int earlier_make_room(const char *path, const char *suffix, const char *coming,
                      const struct trace_judge *judge, struct free_name *name);

/* Moves the file at `path` to such a name. Returns 0 or an errno. */
int earlier_put_aside(const char *path, const struct trace_judge *judge, struct free_name *name);

/* A program that records itself and dies leaves a ring beside its trace. These two do the same to
 * both files, and return 0 or an errno. */
int earlier_move(const char *from, const char *to);
int earlier_remove(const char *path);

#endif
