/* What the sensors of each GPU said: its memory, clocks, power and throttling. All of it is the
 * whole card's, whoever used it. */
#ifndef TOOL_ANALYSIS_DEVICES_CARDS_H
#define TOOL_ANALYSIS_DEVICES_CARDS_H

#include "tool/analysis/devices/energy.h"

struct mean {
    double sum;
    uint64_t count;
};

struct card {
    /* Its memory, bandwidth, limits and heat are the largest that were read, or UNKNOWN. Once it is
     * finished, `is_used` also holds for a machine's only card, if kernels ran on hardware. */
    struct card_event most;

    /* These are of the readings at which it was busy. */
    struct mean clock_mhz;
    struct mean memory_clock_mhz;
    struct mean throttled;  /* 1 or 0, for any reason */
    struct mean slowed_mhz; /* where that was a fault */
    int64_t slowed_by;      /* enum throttling */

    power_readings readings;
    struct decode_energy energy; /* once it is finished */
};

struct cards {
    struct map addresses;
    VECTOR(struct card) all;
    struct decoding *decoding;
};

struct cards *cards_begin(struct trace *trace);
void cards_finish(const struct analysis *analysis, struct cards *cards, bool ran_on_hardware);
void cards_table(const struct analysis *analysis, const struct cards *cards);

#endif
