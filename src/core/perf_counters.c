/* Asks the kernel for the CPU's counters of its last cache. */
#include "core/perf_counters.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <unistd.h>

static int open_counter(enum perf_hw_id which, int leader)
{
    struct perf_event_attr wanted = {
        .type = PERF_TYPE_HARDWARE,
        .size = sizeof wanted,
        .config = which,
        .read_format = PERF_FORMAT_GROUP,
        .exclude_kernel = 1,
        .exclude_hv = 1,
    };
    return (int)syscall(SYS_perf_event_open, &wanted, 0, -1, leader, PERF_FLAG_FD_CLOEXEC);
}

int perf_counters_open(struct perf_counters *counters)
{
    counters->references = open_counter(PERF_COUNT_HW_CACHE_REFERENCES, -1);
    if (counters->references < 0)
        return errno;
    counters->misses = open_counter(PERF_COUNT_HW_CACHE_MISSES, counters->references);
    int error = counters->misses < 0 ? errno : 0;
    if (error)
        close(counters->references);
    return error;
}

void perf_counters_close(struct perf_counters counters)
{
    close(counters.misses);
    close(counters.references);
}

const char *perf_counters_problem(int error)
{
    if (error == EACCES || error == EPERM)
        return "The counters are forbidden. Set kernel.perf_event_paranoid to 2 or less, and in a "
               "container allow perf_event_open.";
    return error == EMFILE ? "The program has no file descriptor to spare for the counters."
                           : "This machine offers no cache counters, like many virtual ones.";
}
