/* The CPU's counters of its last cache, for the calling thread. */
#ifndef TARGET_RECORDER_SYSTEM_COUNTERS_H
#define TARGET_RECORDER_SYSTEM_COUNTERS_H

#include "core/common.h"

struct cache_counts {
    uint64_t references;
    uint64_t misses;
};

/* Totals since the thread first asked. False where there are no counters. */
bool counters_read(struct cache_counts *counts);

#endif
