/* Reads what Ollama's server writes to its standard output and error, on the way there.
 *
 *     program -> pipe, or terminal -> relay -> where it would have gone
 *                                       '----> socket -> recorder
 *
 * A relay is a process of its own that takes no signals and never waits for the recorder, so the
 * program and its log go on whatever becomes of that. It ends when the last writer does. */
#ifndef TOOL_COLLECT_LOG_RELAY_H
#define TOOL_COLLECT_LOG_RELAY_H

#include "tool/collect/child.h"
#include "tool/collect/trace_file.h"

struct log_relay {
    int entries; /* readable when log_relay_serve() has work; -1 once all relays have ended */
};

/* Before child_start(). If it cannot be done, the program writes where it always does. */
struct log_relay log_relay_start(struct child *child);

/* Records what the relays have read. */
void log_relay_serve(struct log_relay *relay, struct trace_file *file);

/* Once the program has ended: gives the relays a moment to pass its last lines on. */
void log_relay_finish(struct log_relay *relay, struct trace_file *file);

#endif
