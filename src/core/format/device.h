/* The vocabulary of device events, which traces hold as words. */
#ifndef CORE_FORMAT_DEVICE_H
#define CORE_FORMAT_DEVICE_H

#include <sonde/device.h>

#include "core/common.h"

#define OUTCOME_SUCCESS "success"

enum {
    FIDELITY_LIMIT = SONDE_FIDELITY_HARDWARE_CONFORMANT + 1
};

struct fidelity {
    const char *name;
    const char *meaning;
};

/* By SONDE_FIDELITY_*. The first is for one that this version does not know. */
extern const struct fidelity fidelities[FIDELITY_LIMIT];

unsigned fidelity_named(struct text name);

#endif
