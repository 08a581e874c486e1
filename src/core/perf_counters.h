/* Asks the kernel for the CPU's counters of its last cache. */
#ifndef CORE_PERF_COUNTERS_H
#define CORE_PERF_COUNTERS_H

/* Descriptors. The first leads the group, and reading it gives both. */
struct perf_counters {
    int references;
    int misses;
};

/* For the calling thread, outside the kernel, which needs no root. Returns 0 or an errno. */
int perf_counters_open(struct perf_counters *counters);
void perf_counters_close(struct perf_counters counters);

/* What that errno means to a user. */
const char *perf_counters_problem(int error);

#endif
