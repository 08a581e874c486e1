/* Moves one ring's events into a trace. */
#ifndef CORE_RING_DRAIN_H
#define CORE_RING_DRAIN_H

#include "core/format/writer.h"
#include "core/ring/clock.h"
#include "core/ring/journal.h"

struct drain;

/* `size` is how much of `ring` is mapped, and `process` its number in the trace. Returns NULL with
 * errno EPROTO when that is not a ring of this version, or ENOMEM. */
struct drain *drain_new(struct ring *ring, size_t size, uint32_t process, struct writer *writer,
                        const struct clock *clock);

/* From now on, each sweep ends with its events in the file and its progress in the journal. */
void drain_keep_journal(struct drain *drain, struct journal *journal);

/* Goes on from where another drain of this ring had got to. */
void drain_resume(struct drain *drain, const struct checkpoint *checkpoint);

/* For a file that must be readable by itself: tells of the process and its dictionary again. */
void drain_restate(struct drain *drain);

/* Each wake-up takes a core from a program that may be using all of them, so they are rare. */
enum {
    DRAIN_IDLE_MS = 1000
};

/* Copies all that is committed. */
void drain_sweep(struct drain *drain);

/* Returns how many milliseconds may pass until the next sweep, and asks writers for a wake-up call
 * if a backlog forms before then. */
int drain_rest(struct drain *drain);

/* Runs a last time, records the end of the process, and frees the drain. */
void drain_finish(struct drain *drain);

#endif
