/* What a file lies on, from its file system and from sysfs. */
#ifndef TARGET_RECORDER_IO_DEVICE_H
#define TARGET_RECORDER_IO_DEVICE_H

#include <sys/stat.h>

#include <sonde/base.h>

#include "core/format/io.h"

/* `status` is the descriptor's. Takes no lock, allocates nothing, and calls no function that the
 * I/O probe stands in for, so it is safe in a hook or a signal handler. May change errno. */
SONDE_API enum io_device recorder_device_of(int descriptor, const struct stat *status);

#endif
