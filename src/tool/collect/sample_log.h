/* Decides what is kept of a sampled call stack, and writes that to the trace. */
#ifndef TOOL_COLLECT_SAMPLE_LOG_H
#define TOOL_COLLECT_SAMPLE_LOG_H

#include "core/format/writer.h"
#include "core/ring/clock.h"
#include "tool/symbols/address_space.h"

struct sample_log;

/* The clock that samples are to be dated by, which runs at the rate of the recording's. */
clockid_t sample_clock(const struct clock *clock);

/* With NULL for `writer`, it holds the newest samples for sample_log_snapshot(). */
struct sample_log *sample_log_new(struct code_files *files, struct writer *writer,
                                  const struct clock *clock, bool has_kernel);

/* For a thread that is known to be no worker: a stack in a graph is left out, whoever called that.
 */
struct unwinding_end sample_log_unwinding_end(struct sample_log *log);

/* Returns false if the stack shows its thread to be a worker, which is not worth sampling. */
bool sample_log_add(struct sample_log *log, pid_t pid, pid_t tid, uint64_t time,
                    const struct call_stack *stack);

void sample_log_lost(struct sample_log *log, uint64_t samples);
void sample_log_unsampled(struct sample_log *log);

/* Whether any sample was kept. */
bool sample_log_has_samples(const struct sample_log *log);

/* Writes the counts, if they have changed. */
void sample_log_flush(struct sample_log *log);

/* The writer has gone on to a file that must be readable by itself. */
void sample_log_restate(struct sample_log *log);

void sample_log_snapshot(struct sample_log *log, struct writer *writer);

#endif
