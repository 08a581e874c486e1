/* What a monitor knows of the operations that have ended, in fixed memory. Its lock guards this. */
#ifndef TARGET_RECORDER_IO_LEDGER_H
#define TARGET_RECORDER_IO_LEDGER_H

#include <sonde/io.h>

#include "core/format/io.h"

/* A stretch of time, in nanoseconds since the monitor was made. */
struct stretch {
    uint64_t start;
    uint64_t end;
};

/* The union of the stretches in which operations ran. Those that lie furthest back are only added
 * up: an operation that outlasts this many separate ones counts from the last of those on. */
enum {
    STRETCHES_KEPT = 256
};

struct account {
    sonde_io_totals totals;
    struct stretch busy[STRETCHES_KEPT]; /* apart, and oldest first */
    size_t busy_count;
    uint64_t forgotten_until;
};

struct ledger {
    struct account all;
    struct account devices[IO_DEVICE_LIMIT];

    uint64_t interval_ns;
    size_t intervals;
    uint64_t latest; /* the number of the last interval with a place in `history` */
    double *history; /* bytes, in a circle */

    size_t slowest_kept;
    size_t slowest_count;
    sonde_io_profile *slowest;
};

/* False when out of memory. Either way, ledger_free() follows. */
bool ledger_init(struct ledger *ledger, const sonde_io_options *options);
void ledger_free(struct ledger *ledger);

/* `now` never falls from one call to the next, of either. */
void ledger_add(struct ledger *ledger, const sonde_io_profile *profile, uint64_t now);
size_t ledger_history(struct ledger *ledger, sonde_io_interval *out, size_t capacity, uint64_t now);

static inline double bytes_per_second(double bytes, uint64_t ns)
{
    return ns > 0 ? bytes * 1e9 / (double)ns : -1;
}

#endif
