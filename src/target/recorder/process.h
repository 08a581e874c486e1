/* The process's side of a recording: its settings and its ring. */
#ifndef TARGET_RECORDER_PROCESS_H
#define TARGET_RECORDER_PROCESS_H

#include "core/ring/ring.h"
#include "target/recorder/recorder.h"

/* Who drains the ring: `sonde record`, or a thread of the program's own. */
struct host {
    /* Maps a ring, calls process_prepare_ring() on it, and has it drained. Returns 0 or an errno.
     */
    int (*open)(const struct session *session, struct ring **ring);
    /* Returns false once the drain is known to be gone. Safe in a signal handler. */
    bool (*wake)(void);
    /* In a forked child. Returns whether that records too. */
    bool (*start_child)(void);
};

/* Once, before all else. Returns false if threads and forks cannot be followed. */
bool process_watch(void);

/* From now on events are recorded. The ring is made for the first, or at once if `eagerly`.
 * Returns 0 or an errno: EBUSY if there is a host already. */
int process_begin(const struct host *chosen, const struct session *settings, bool eagerly);

/* Stops recording. Threads that are in mid-event may still write to the ring, so its addresses must
 * stay mapped; zeroed pages will do. */
void process_end(void);

/* After that, once the host is done. */
void process_release(void);

void process_prepare_ring(struct ring *fresh, const struct session *settings);

/* Makes the ring on first use. Returns NULL, and stops recording, if that fails.
 * Call it only between thread_enter() and thread_leave(). */
struct ring *process_ring(void);

/* The same, but the ring is not marked: any program does I/O. */
struct ring *process_ring_for_sums(void);

/* The ring if there is one. Safe in a signal handler. */
struct ring *process_ring_if_any(void);

/* Safe in a signal handler, even while the ring is being made. */
void process_count_drop(uint32_t thread);

/* Wakes the drain. Returns false once it is known to be gone. */
bool process_wake_drain(void);

/* Has a flight recorder take a snapshot, and waits until what it holds is safe. */
void process_trigger(enum trigger trigger);

#endif
