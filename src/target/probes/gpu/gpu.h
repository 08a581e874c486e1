/* What the probes of GPU runtimes share. Each probe is a library, and has its own copy of this. */
#ifndef TARGET_PROBES_GPU_GPU_H
#define TARGET_PROBES_GPU_GPU_H

#include <stdlib.h>

#include "target/recorder/recorder.h"

/* For what the runtime looks up by name. */
#define ENTRY_POINT __attribute__((visibility("default")))

/* Holds the probe's one lock until the scope ends. Meanwhile allocations are Sonde's own, and errno
 * is kept. It nests, since a runtime may call back. Nothing that waits for a device runs under it.
 */
#define LOCKED() \
    __attribute__((cleanup(gpu_unlock), unused)) const struct own_work locked_ = gpu_lock()

struct own_work gpu_lock(void);
void gpu_unlock(const struct own_work *own_work);

/* Warns that the program goes on without this probe. `why` ends the sentence. */
PRINTF_LIKE(3) void gpu_refuse(const char *runtime, const char *hint, const char *why, ...);

/* Calls `finish` at exit, before the runtime's own destructors, but not in a forked child. */
void gpu_at_exit(void (*finish)(void));

/* The first of so many new numbers, from 1. */
uint64_t gpu_correlations(size_t count);

/* For a queue that has no number of its own. */
uint64_t gpu_next_queue(void);

/* A copy that lasts, and is the same for equal texts. NULL when out of memory. */
const char *gpu_keep(const char *text);

/* Records a wait of this thread, which ends now. */
void gpu_waited(sonde_runtime *runtime, const char *api, uint64_t since_ns);

/* Records that the runtime itself turned a launch down. */
void gpu_rejected(sonde_runtime *runtime, const sonde_device_work *work, const char *api,
                  const char *error);

/* Record memory, and remember each block's space and size for its free. `space` must last. The free
 * of a block that was not seen to be allocated is recorded only if it failed.
 * gpu_freed() returns whether the block was known. */
void gpu_allocated(sonde_runtime *runtime, const char *space, uint64_t size, uint64_t pointer,
                   const char *error);
bool gpu_freed(sonde_runtime *runtime, uint64_t pointer, const char *error);

/* Whether a block holds this address. */
bool gpu_holds(uint64_t address);

/* How far a device's clock, in nanoseconds, is behind sonde_device_now(). Each observation confines
 * that to an interval, and the estimate moves only as far as it must, so it follows a drift. */
struct clock_offset {
    bool is_known;
    int64_t ns;
};

static inline void offset_confine(struct clock_offset *offset, int64_t least, int64_t most)
{
    offset->ns = offset->is_known ? MAX(MIN(offset->ns, most), least) : least;
    offset->is_known = true;
}

/* The first estimate takes several, since one that is interrupted would date all work too early. */
static inline int offset_observations_due(const struct clock_offset *offset)
{
    return offset->is_known ? 1 : 3;
}

/* The device's clock read `device_ns` between two readings of ours. */
static inline void offset_observe(struct clock_offset *offset, uint64_t before, uint64_t device_ns,
                                  uint64_t after)
{
    offset_confine(offset, (int64_t)(before - device_ns), (int64_t)(after - device_ns));
}

#endif
