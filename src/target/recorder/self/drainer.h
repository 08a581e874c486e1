/* The thread that drains the ring of a program that records itself. */
#ifndef TARGET_RECORDER_SELF_DRAINER_H
#define TARGET_RECORDER_SELF_DRAINER_H

#include "core/ring/ring.h"
#include "target/recorder/self/output.h"

struct drainer;

/* Makes the ring and the trace, and starts the thread. `path` is resolved, or empty. The drainer
 * takes the sink, which may be NULL, even if it fails. Returns 0 or an errno. */
int drainer_start(struct drainer **made, const char *path, struct sink *sink,
                  const struct session *session);

struct ring *drainer_ring(const struct drainer *drainer);

/* Safe in a signal handler, and whether or not there is a drainer. */
void drainer_wake(void);

bool drainer_is_this_thread(void);

/* These return the first errno of the writing, or 0. */
int drainer_flush(struct drainer *drainer);
int drainer_stop(struct drainer *drainer);

/* In a forked child, where the thread is gone: lets go of the parent's files. */
void drainer_forget(struct drainer *drainer);

/* Whether a living process, or this one before an exec, records to `path`. */
bool drainer_holds(const char *path);

/* Writes a snapshot to a resolved path. Returns 0 or an errno. */
int snapshot_to_file(struct ring *ring, const struct session *session, const char *path,
                     enum trigger trigger);

#endif
