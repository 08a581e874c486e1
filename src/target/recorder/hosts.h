/* What the two hosts share: launched.c is for `sonde record`, and self/ for the program itself. */
#ifndef TARGET_RECORDER_HOSTS_H
#define TARGET_RECORDER_HOSTS_H

#include <errno.h>
#include <sys/resource.h>

#include "target/recorder/process.h"

/* Joins `sonde record`, if the environment says that it is there. */
bool recording_join(void);

/* Returns 0, or EFBIG where making a file of this size would raise SIGXFSZ. */
static inline int check_file_size(size_t size)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < size ? EFBIG : 0;
}

#endif
