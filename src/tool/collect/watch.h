/* Watches one process for a standstill: a request waits, and nothing moves.
 *
 *     moving --- quiet for half the limit ---> measured --- for all of it ---> declared
 *        ^                                        |                               |
 *        +------------- any progress -------------+-------------------------------+
 *
 * While the process moves, a look reads its ring's pulse and nothing else. A declared standstill is
 * written with the state of each thread, and again whenever its age has doubled. That is no
 * verdict, since a long computation looks the same as a spin: analysis/hangs decides. Nothing here
 * fails. */
#ifndef TOOL_COLLECT_WATCH_H
#define TOOL_COLLECT_WATCH_H

#include <sys/types.h>

#include "core/format/writer.h"
#include "core/ring/clock.h"
#include "core/ring/ring.h"

struct watched {
    pid_t pid;
    uint32_t number; /* in the trace */
    const struct ring *ring;
    uint32_t chunk_count;
    struct clock clock;
    uint64_t slow_token_ns; /* or 0 */
    struct writer *writer;  /* NULL in a flight recording */
};

/* NULL when out of memory, which the other calls accept. */
struct watch *watch_new(struct watched watched);

/* Call it after the ring has been drained. Returns how many milliseconds may pass until the next.
 */
int watch_look(struct watch *watch);

/* Whether a token is overdue by --slow-token. Says so once for each stall. */
bool watch_take_late_token(struct watch *watch);

/* Adds the standstill that the process is in, if any, to a snapshot that has its events. */
void watch_tell(struct watch *watch, struct writer *writer);

/* Looks a last time whether the work went on, and frees the watch. */
void watch_finish(struct watch *watch);

#endif
