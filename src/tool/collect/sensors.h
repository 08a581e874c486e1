/* Reads the sensors of the machine's GPUs, for `sonde record --gpu`. Nothing runs inside the
 * program. Each function takes NULL for a recording without them, and none can fail. */
#ifndef TOOL_COLLECT_SENSORS_H
#define TOOL_COLLECT_SENSORS_H

#include "core/ring/session.h"
#include "tool/collect/trace_file.h"

struct sensors;

/* After the program has started, so that it inherits none of a driver's descriptors. */
struct sensors *sensors_start(const struct session *session);

/* Writes what has been read since the last call. */
void sensors_serve(struct sensors *sensors, struct trace_file *file);

void sensors_finish(struct sensors *sensors, struct trace_file *file);

#endif
