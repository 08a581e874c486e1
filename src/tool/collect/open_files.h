/* What a process has open, as /proc tells it. Nothing here fails. */
#ifndef TOOL_COLLECT_OPEN_FILES_H
#define TOOL_COLLECT_OPEN_FILES_H

#include <sys/types.h>

#include "core/common.h"

/* A GPU or another accelerator. */
bool has_device_open(pid_t pid);

/* The connections to its TCP ports whose bytes lie unread in the kernel, accepted or not. */
uint64_t count_unread_clients(pid_t pid);

#endif
