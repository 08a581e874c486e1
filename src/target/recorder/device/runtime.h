/* What the calls of sonde/device.h share. */
#ifndef TARGET_RECORDER_DEVICE_RUNTIME_H
#define TARGET_RECORDER_DEVICE_RUNTIME_H

#include "core/format/device.h"
#include "target/recorder/recorder.h"

struct sonde_runtime {
    struct runtime_event about;
    char texts[];
};

/* The first field of each device event is its runtime's name. */
#define TELL(runtime, kind, event, id, ...)                               \
    do {                                                                  \
        if ((runtime) && SONDE_RECORDING())                               \
            EMIT(kind, event, id, (runtime)->about.runtime, __VA_ARGS__); \
    } while (0)

#endif
