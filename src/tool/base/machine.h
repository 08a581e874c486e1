/* What this machine and this installation are. */
#ifndef TOOL_BASE_MACHINE_H
#define TOOL_BASE_MACHINE_H

#include "core/common.h"

/* Empty if the kernel does not say. */
const char *machine_cpu(void);
const char *machine_kernel(void);
const char *machine_name(void);

/* The CPUs that this process may run on, or -1. */
int64_t machine_cpus(void);

/* Of the `sonde` that is running. */
const char *own_path(void);

/* The path of a probe, found from the running program's own. Fails if it is not there. */
const char *probe_path(const char *name);

/* The same, but NULL if it is not there. */
const char *optional_probe_path(const char *name);

#endif
