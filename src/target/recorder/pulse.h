/* The program's side of core/ring/pulse.h. recorder.h has the calls that probes make. */
#ifndef TARGET_RECORDER_PULSE_H
#define TARGET_RECORDER_PULSE_H

#include "target/recorder/thread.h"

/* The thread has taken another chunk, or is ending. */
void pulse_follow_chunk(const struct thread *thread);
void pulse_leave(struct thread *thread);

void pulse_progress(uint64_t ticks);

/* Returns whether the request was counted, and so must be said to be done. */
bool pulse_request_waits(void);
void pulse_request_is_done(void);

/* When a request that begins now arrived, in ticks. If `waited_ns` is UNKNOWN, that is when the
 * client did that has waited longest for one, since servers take them in turn; or else now. */
uint64_t pulse_take_arrival(int64_t waited_ns);

#endif
