/* A suite file, read and checked. docs/suites.md lists its keys. */
#ifndef TOOL_DRIVER_SUITE_CATALOGUE_H
#define TOOL_DRIVER_SUITE_CATALOGUE_H

#include "tool/base/document.h"
#include "tool/driver/words.h"

enum {
    MOST_REPEATS = 1000
};

/* Returns an array of workloads. Each has every key that a file may give: null or its default where
 * the file is silent, times in nanoseconds and sizes in bytes. Fails with the line of any mistake.
 */
json_t *catalogue_read(const char *path);

/* Why this cannot name a workload, and with it a folder; or NULL. */
const char *name_problem(const char *name);

#endif
