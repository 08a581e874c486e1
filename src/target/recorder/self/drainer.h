/* The thread that drains the ring of a program that records itself. */
#ifndef TARGET_RECORDER_SELF_DRAINER_H
#define TARGET_RECORDER_SELF_DRAINER_H

#include "core/ring/ring.h"
#include "target/recorder/self/output.h"

struct keeper;

/* Makes the ring and the trace, and starts the thread. `path` is resolved, or empty. The keeper
 * takes the sink, which may be NULL, even if it fails. Returns 0 or an errno. */
int keeper_start(struct keeper **made, const char *path, struct sink *sink,
                 const struct session *session);

struct ring *keeper_ring(const struct keeper *keeper);

/* Safe in a signal handler, and whether or not there is a keeper. */
void keeper_wake(void);

bool keeper_is_this_thread(void);

/* These return the first errno of the writing, or 0. */
int keeper_flush(struct keeper *keeper);
int keeper_stop(struct keeper *keeper);

/* In a forked child, where the thread is gone: lets go of the parent's files. */
void keeper_forget(struct keeper *keeper);

/* Whether a living process, or this one before an exec, records to `path`. */
bool keeper_holds(const char *path);

/* Writes a snapshot to a resolved path. Returns 0 or an errno. */
int snapshot_to_file(struct ring *ring, const struct session *session, const char *path,
                     enum trigger trigger);

#endif
