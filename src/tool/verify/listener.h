/* Starts a verifier for each scheduler that connects. */
#ifndef TOOL_VERIFY_LISTENER_H
#define TOOL_VERIFY_LISTENER_H

#include "core/ring/session.h"

/* They are processes of their own, so that the recorder goes on draining, and so that nothing that
 * happens to one costs the trace. They end with the job. Cases are named after `trace_path`. */
void listener_start(const struct session *session, const char *trace_path);

#endif
