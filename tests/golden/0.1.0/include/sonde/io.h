/* Monitors a program's own I/O operations, with or without a recording. See docs/io.md.
 *
 *     int64_t id = sonde_io_start(monitor, SONDE_IO_FILE_READ, path, size);
 *     ssize_t got = read(file, buffer, size);
 *     if (got < 0)
 *         sonde_io_fail(monitor, id, errno, NULL);
 *     else
 *         sonde_io_finish(monitor, id, got, &profile);
 *
 * Any thread may make any call. One that fails returns a negative errno, and leaves errno alone:
 * -ENOENT for an id that is not open, and -EINVAL for a bad argument or a NULL monitor. */
#ifndef SONDE_IO_H
#define SONDE_IO_H

#include <sonde/base.h>

typedef struct sonde_io_monitor sonde_io_monitor;

/* Kinds of operation. */
enum {
    SONDE_IO_FILE_READ = 1,
    SONDE_IO_FILE_WRITE = 2,
    SONDE_IO_NETWORK_READ = 3,
    SONDE_IO_NETWORK_WRITE = 4,
    SONDE_IO_DATABASE_QUERY = 5,
    SONDE_IO_CACHE_LOAD = 6,
    SONDE_IO_CACHE_STORE = 7
};

enum {
    SONDE_DEVICE_ALL = -1, /* in a query */
    SONDE_DEVICE_UNKNOWN = 0,
    SONDE_DEVICE_SSD = 1,
    SONDE_DEVICE_HDD = 2,
    SONDE_DEVICE_NETWORK = 3,
    SONDE_DEVICE_MEMORY = 4,
    SONDE_DEVICE_CACHE = 5,
    SONDE_DEVICE_PIPE = 6,
    SONDE_DEVICE_TERMINAL = 7
};

/* Outcomes. */
enum {
    SONDE_IO_DONE = 0,
    SONDE_IO_FAILED = 1,
    SONDE_IO_CANCELLED = 2,
    SONDE_IO_ABANDONED = 3 /* nobody ended it */
};

/* Zero it, and set `size`. 0 takes the default. */
typedef struct sonde_io_options {
    size_t size;
    size_t most_open;     /* 1,024. One more abandons the oldest. */
    size_t slowest_kept;  /* 16 */
    size_t intervals;     /* of the history: 120 */
    uint64_t interval_ns; /* a second */
} sonde_io_options;

/* In these three, what was not measured is -1. */
typedef struct sonde_io_profile {
    int64_t id;
    int32_t kind;
    int32_t device;
    int32_t outcome;
    int32_t error; /* of one that failed */
    uint64_t bytes;
    int64_t expected_bytes;
    int64_t duration_ns; /* from its start */
    int64_t queued_ns;   /* from sonde_io_submit() to sonde_io_started() */
    double bytes_per_s;
    bool is_short;  /* done, with fewer bytes than expected */
    char path[255]; /* its end, if it is longer */
    uint64_t reserved[4];
} sonde_io_profile;

typedef struct sonde_io_totals {
    uint64_t queue_depth; /* operations that are open now */
    uint64_t waiting;     /* those of them that have not started */
    uint64_t done;
    uint64_t short_transfers; /* among those done */
    uint64_t failed;
    uint64_t cancelled;
    uint64_t abandoned;
    uint64_t bytes;
    uint64_t busy_ns;   /* in which any was under way, up to the last that ended */
    double bytes_per_s; /* bytes over busy time */
    uint64_t reserved[6];
} sonde_io_totals;

typedef struct sonde_io_interval {
    uint64_t start_ns; /* since the monitor was made */
    uint64_t duration_ns;
    double bytes; /* each operation's are spread evenly over its time */
    double bytes_per_s;
    uint64_t reserved[2];
} sonde_io_interval;

SONDE_DECLARATIONS_BEGIN

/* Takes all the memory that it will ever use. `options` may be NULL. NULL when out of memory. */
SONDE_API sonde_io_monitor *sonde_io_monitor_new(const sonde_io_options *options) SONDE_OR(NULL);
/* Abandons what is still open, and returns how many that were. */
SONDE_API size_t sonde_io_monitor_free(sonde_io_monitor *monitor) SONDE_OR(0);

/* Returns an id, which is above 0. `expected_bytes` is 0 if unknown. */
SONDE_API int64_t sonde_io_start(sonde_io_monitor *monitor, int kind, const char *path,
                                 uint64_t expected_bytes) SONDE_OR(1);

/* The same for one that waits in a queue until sonde_io_started(). That returns -EALREADY for one
 * that has started. */
SONDE_API int64_t sonde_io_submit(sonde_io_monitor *monitor, int kind, const char *path,
                                  uint64_t expected_bytes) SONDE_OR(1);
SONDE_API int sonde_io_started(sonde_io_monitor *monitor, int64_t id) SONDE_OR(0);

/* States an open operation's device, in place of the one that was looked up. */
SONDE_API int sonde_io_set_device(sonde_io_monitor *monitor, int64_t id, int device) SONDE_OR(0);

/* Each ends an operation. `profile` may be NULL. Compiled out, they return -1 and leave it alone,
 * as sonde_io_totals_of() does. */
SONDE_API int sonde_io_finish(sonde_io_monitor *monitor, int64_t id, uint64_t bytes,
                              sonde_io_profile *profile) SONDE_OR(-1);
SONDE_API int sonde_io_fail(sonde_io_monitor *monitor, int64_t id, int error,
                            sonde_io_profile *profile) SONDE_OR(-1);
SONDE_API int sonde_io_cancel(sonde_io_monitor *monitor, int64_t id, sonde_io_profile *profile)
    SONDE_OR(-1);

SONDE_API int sonde_io_totals_of(sonde_io_monitor *monitor, int device, sonde_io_totals *totals)
    SONDE_OR(-1);

/* Each returns how many it filled in: the latest intervals, oldest first and up to the present
 * one; and the operations that took longest, slowest first. */
SONDE_API size_t sonde_io_history(sonde_io_monitor *monitor, sonde_io_interval *intervals,
                                  size_t capacity) SONDE_OR(0);
SONDE_API size_t sonde_io_slowest(sonde_io_monitor *monitor, sonde_io_profile *profiles,
                                  size_t capacity) SONDE_OR(0);

SONDE_DECLARATIONS_END

#endif
