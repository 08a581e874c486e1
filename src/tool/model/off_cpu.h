/* Why a thread was off the CPU, and which of that time is no operation's. */
#ifndef TOOL_MODEL_OFF_CPU_H
#define TOOL_MODEL_OFF_CPU_H

#include "core/format/events.h"

enum off_cpu_reason {
    OFF_CPU_STOPPED,  /* by a signal or a debugger, as the recorder saw */
    OFF_CPU_RECORDER, /* waiting for room in the ring */
    OFF_CPU_QUEUED,   /* ready to run, without a CPU */
    OFF_CPU_DISK,     /* asleep, while the process had major faults */
    OFF_CPU_BLOCKED,  /* the whole process was asleep, for a reason that was not seen */
    OFF_CPU_ASLEEP,   /* while other threads ran */
    OFF_CPU_LIMIT
};

/* Any machine has shorter hiccups. They stay in the operation that they hit. */
enum {
    OFF_CPU_LONG_NS = 100000000
};

/* What one `off_cpu` event says, of the time from `since` until the event. */
struct off_cpu {
    uint64_t since;
    uint64_t ns[OFF_CPU_LIMIT];
    uint64_t left_out[OFF_CPU_LIMIT]; /* the part of each that is no operation's */
};

/* A process's latest stop, as far as the recorder's samples show it. */
struct stop {
    uint64_t running; /* when it was last seen not to be stopped */
    uint64_t from;    /* the same, before the stop */
    uint64_t until;   /* when it was first seen to run again, or UINT64_MAX */
    uint64_t seen[2]; /* two moments in the stop, since it may end as the last is taken */
};

static inline uint64_t off_cpu_sum(const uint64_t ns[OFF_CPU_LIMIT])
{
    uint64_t sum = 0;
    for (enum off_cpu_reason reason = 0; reason < OFF_CPU_LIMIT; reason++)
        sum += ns[reason];
    return sum;
}

#endif
