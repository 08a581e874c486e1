/* What a file lies on, from its file system and from sysfs. */
#ifndef TARGET_RECORDER_IO_DEVICE_H
#define TARGET_RECORDER_IO_DEVICE_H

#include <sys/stat.h>

#include <sonde/base.h>

#include "core/format/io.h"

/* `status` is the descriptor's. Takes no lock and allocates nothing, so it is safe in a hook or a
 * signal handler. Call it as Sonde's own work. */
SONDE_API enum io_device recorder_device_of(int descriptor, const struct stat *status);

/* Of a path, or of its folder if it does not exist yet. */
enum io_device device_of_path(const char *path);

#endif
