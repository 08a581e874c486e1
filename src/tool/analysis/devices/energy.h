/* What a card drew while tokens were being decoded, and nothing else was computed. */
#ifndef TOOL_ANALYSIS_DEVICES_ENERGY_H
#define TOOL_ANALYSIS_DEVICES_ENERGY_H

#include "tool/analysis/analysis.h"

struct power_reading {
    uint64_t time;
    int64_t energy_mj; /* either may be UNKNOWN */
    int64_t power_mw;
};

typedef VECTOR(struct power_reading) power_readings;

/* Both are NaN where decoding was too short for the sensor. */
struct decode_energy {
    double watts;
    double joules_per_token;
};

/* Follows when tokens were decoded, from the first reading of a card on. */
struct decoding *decoding_begin(struct trace *trace);

/* Each card's come in order of time. */
void power_readings_add(struct decoding *decoding, power_readings *readings,
                        struct power_reading reading);

struct decode_energy decode_energy(const struct decoding *decoding, const power_readings *readings);

#endif
