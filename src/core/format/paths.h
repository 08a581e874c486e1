/* The names of the files beside a trace. */
#ifndef CORE_FORMAT_PATHS_H
#define CORE_FORMAT_PATHS_H

#include <limits.h>

#include "core/common.h"

/* Whether the file begins as a trace does. */
bool is_trace_file(const char *path);

/* These return false if the name would be too long. */

bool path_with_suffix(const char *path, const char *suffix, char out[PATH_MAX]);

/* "trace.7.sonde" for "trace.sonde". */
bool path_with_number(const char *path, unsigned number, char out[PATH_MAX]);

/* The first of those, from 1, that is not taken. */
bool path_for_snapshot(const char *path, char out[PATH_MAX]);

#endif
