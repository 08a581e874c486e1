/* Copies a flight recorder's ring while its threads go on writing. */
#ifndef CORE_RING_SNAPSHOT_H
#define CORE_RING_SNAPSHOT_H

#include "core/ring/drain.h"

/* A ring of its own, for free(), with an unbroken run of each thread's newest events. NULL when out
 * of memory. `chunk_count` comes from ring_check(). */
struct ring *snapshot_copy(struct ring *ring, uint32_t chunk_count);

/* Adds a copy's events to a trace, and frees it. Returns 0 or an errno. */
int snapshot_write(struct ring *copy, uint32_t process, struct writer *writer,
                   const struct clock *clock);

/* Says in the trace why it was taken. */
void snapshot_explain(enum trigger trigger, struct writer *writer, const struct clock *clock);

/* "on the first error" */
const char *trigger_reason(enum trigger trigger);

/* How many events of the program's these records hold. */
uint64_t records_count(const uint64_t *words, size_t count);

#endif
