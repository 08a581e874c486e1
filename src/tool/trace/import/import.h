/* Turns another profiler's trace into one of Sonde's, in memory. */
#ifndef TOOL_TRACE_IMPORT_IMPORT_H
#define TOOL_TRACE_IMPORT_IMPORT_H

#include "tool/trace/import/source.h"

/* Whether a file that begins so may be Chrome's JSON, plain or gzipped. */
bool import_takes(struct text start);

/* `source` begins with `start`. */
struct text import_chrome(struct source source, struct text start, const char *path);

#endif
