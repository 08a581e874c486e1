/* Samples the call stacks of the recorded program from outside, for `sonde record --stacks`.
 *
 * The kernel interrupts a thread, and copies its registers and the top of its stack to a ring. The
 * recorder unwinds and names them while the program's files are at hand, so a trace holds names
 * alone. Nothing runs inside the program. Each function takes NULL for a recording without samples.
 */
#ifndef TOOL_COLLECT_SAMPLER_H
#define TOOL_COLLECT_SAMPLER_H

#include <poll.h>
#include <sys/types.h>

#include "core/format/writer.h"
#include "core/ring/clock.h"
#include "core/ring/session.h"

struct sampler;

/* Before the program starts. If the kernel refuses, it says why to `tell` and in the trace, and
 * returns NULL. */
struct sampler *sampler_open(const struct session *session, struct writer *writer,
                             const struct clock *clock, void (*tell)(const char *message));

/* As poll() does, but takes samples meanwhile. */
void sampler_poll(struct sampler *sampler, struct pollfd *watched, size_t count, int timeout_ms);

void sampler_pause(struct sampler *sampler, bool is_paused);

/* A child of the recorder that is no part of the program, although it calls exec; or 0. */
void sampler_leave_out(struct sampler *sampler, pid_t helper);

/* For a new part of the recording. */
void sampler_restate(struct sampler *sampler);

/* Adds the samples that a flight recorder holds to a trace. */
void sampler_snapshot(struct sampler *sampler, struct writer *writer);

/* Returns whether the trace has samples. */
bool sampler_finish(struct sampler *sampler);

#endif
