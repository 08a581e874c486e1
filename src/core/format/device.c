/* The vocabulary of device events. */
#include "core/format/device.h"

const struct fidelity fidelities[FIDELITY_LIMIT] = {
    {"unknown", "this Sonde cannot say what the trace shows"},
    {"abi", "shows the calls, not that anything ran"},
    {"protocol", "shows the queues and packets; no device ran the kernels"},
    {"functional", "kernels ran, but the times are not a GPU's"},
    {"architectural-isa", "instructions were simulated; the times are not a GPU's"},
    {"sanitized", "kernels ran under a checker, which distorts the times"},
    {"analytical-performance", "the times are a model's estimates"},
    {"hardware-conformant", "the times are the device's own"},
};

unsigned fidelity_named(struct text name)
{
    for (unsigned i = 0; i < FIDELITY_LIMIT; i++) {
        if (text_equal(name, text_of(fidelities[i].name)))
            return i;
    }
    return 0;
}
