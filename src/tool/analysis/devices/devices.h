/* What every report says of GPU runtimes: their fidelity, their totals, and what went wrong. */
#ifndef TOOL_ANALYSIS_DEVICES_DEVICES_H
#define TOOL_ANALYSIS_DEVICES_DEVICES_H

#include "tool/analysis/devices/busy.h"
#include "tool/analysis/devices/cards.h"
#include "tool/analysis/devices/memory.h"

struct devices {
    struct roster *roster;
    struct device_memory *memory;
    struct busy *busy;
    struct cards *cards;
    struct missing_kernels *missing;
    struct kernel_ties *ties;
    bool were_seen;    /* once it is finished */
    unsigned fidelity; /* the weakest */
};

struct devices *devices_begin(const struct analysis *analysis);
void devices_finish(const struct analysis *analysis);

extern const char NO_DEVICES_HINT[];

#endif
