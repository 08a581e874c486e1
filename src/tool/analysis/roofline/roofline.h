/* The most that this machine's memory and CPU can do, measured once and kept in a file. */
#ifndef TOOL_ANALYSIS_ROOFLINE_ROOFLINE_H
#define TOOL_ANALYSIS_ROOFLINE_ROOFLINE_H

#include "tool/base/vector.h"

struct roof {
    uint64_t threads;
    uint64_t bytes_per_s;
    uint64_t flops_per_s; /* in f32 */
};

typedef VECTOR(struct roof) roofs;

/* measure.c: for 1, 2, 4… threads, and for all that may run. Takes some seconds. Sets
 * `*was_busy` if, for some number of threads, no try had the CPUs to itself. */
roofs roofs_measure(bool *was_busy);

/* store.c */

/* The file for a CPU of this name. NULL if the user has no folder for caches. */
const char *roofs_path(struct text cpu);

void roofs_store(const char *path, roofs measured);

/* Empty if there is no such file, or it is not whole. */
roofs roofs_load(const char *path);

/* The best of those with up to so many threads, where any between two that were measured count as
 * the larger. 0 threads stands for any number. Zeroed if there are none. */
struct roof roof_for(roofs all, uint64_t threads);

#endif
