/* Finds the time that a thread spends off the CPU, so that no operation is blamed for it.
 *
 * A thread that runs a model asks the kernel for its CPU time once in CHECK_EVERY_NS, at an event
 * that takes the slow path. An event that comes that long after the one before always does. So the
 * `off_cpu` event of a long wait stands right before the end of the span that held it. */
#ifndef TARGET_RECORDER_SYSTEM_CPU_CHECK_H
#define TARGET_RECORDER_SYSTEM_CPU_CHECK_H

#include "core/format/events.h"

struct cpu_totals {
    uint64_t wall_ns;
    uint64_t thread_ns;
    uint64_t process_ns;
    uint64_t sleeps;
    uint64_t major_faults;
    uint64_t preemptions;
};

/* A thread's own. Times without a unit are ticks. */
struct cpu_check {
    uint64_t due;      /* for the first event from then on */
    uint64_t interval; /* UINT32_MAX, the most that a record can hold, until it runs a model */
    uint64_t waited;   /* for the recorder, and not yet told */
    struct cpu_totals totals; /* at the last check; zeroed before the first */
};

#define NO_CPU_CHECK ((struct cpu_check){.due = UINT64_MAX, .interval = UINT32_MAX})

/* Other threads make no system calls for this. */
static inline bool cpu_check_begins_at(const struct cpu_check *check, enum event_kind kind)
{
    return check->totals.wall_ns == 0 && (kind == EVENT_BATCH || kind == EVENT_STAGE ||
                                          kind == EVENT_STEP || kind == EVENT_SPLIT);
}

/* For an event at `ticks` that is due or begins the checks, `gap` after the one before. Returns
 * whether there is something to tell. */
bool cpu_check_run(struct cpu_check *check, enum event_kind kind, uint64_t ticks, uint64_t gap,
                   struct off_cpu_event *event);

#endif
