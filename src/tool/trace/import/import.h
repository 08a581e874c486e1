/* Turns another profiler's trace into one of Sonde's. */
#ifndef TOOL_TRACE_IMPORT_IMPORT_H
#define TOOL_TRACE_IMPORT_IMPORT_H

#include "tool/base/producer.h"
#include "tool/trace/import/source.h"

/* Whether a file that begins so may be Chrome's JSON, plain or gzipped. */
bool import_takes(struct text start);

/* Its batches are the trace. `source` begins with `start`, and another thread reads it to its end
 * before the first batch. `skipped_arguments` is set by the last. What else is left out, the trace
 * says in notices. */
struct producer *import_chrome(struct source source, struct text start, const char *path,
                               uint64_t *skipped_arguments);

#endif
