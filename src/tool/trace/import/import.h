/* Turns another profiler's trace into one of Sonde's, in memory. */
#ifndef TOOL_TRACE_IMPORT_IMPORT_H
#define TOOL_TRACE_IMPORT_IMPORT_H

#include "tool/trace/import/source.h"

/* Whether a file that begins so may be Chrome's JSON, plain or gzipped. */
bool import_takes(struct text start);

/* `source` begins with `start`. What else is left out, the trace says in notices. */
struct text import_chrome(struct source source, struct text start, const char *path,
                          uint64_t *skipped_arguments);

#endif
