/* What this machine and this installation are. */
#include "tool/base/machine.h"

#include <errno.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "tool/base/job.h"

const char *machine_cpu(void)
{
    char line[256];
    char name[128] = "";
    FILE *file = fopen("/proc/cpuinfo", "re");
    while (file && fgets(line, sizeof line, file) &&
           sscanf(line, "model name : %127[^\n]", name) != 1)
        ;
    if (file)
        fclose(file);
    return format("%s", name);
}

const char *machine_name(void)
{
    struct utsname system;
    return uname(&system) == 0 ? format("%s", system.nodename) : "";
}

const char *machine_kernel(void)
{
    struct utsname system;
    return uname(&system) == 0 ? format("%s %s %s", system.sysname, system.release, system.machine)
                               : "";
}

int64_t machine_cpus(void)
{
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : -1;
}

const char *own_path(void)
{
    char path[PATH_MAX];
    if (!realpath("/proc/self/exe", path))
        fail("cannot find where Sonde is installed: /proc/self/exe: %s", strerror(errno));
    return format("%s", path);
}

static const char *expected_probe(const char *name)
{
    const char *path = own_path();
    return format("%.*s/" PROBE_FOLDER "/libsonde-%s.so", (int)(strrchr(path, '/') - path), path,
                  name);
}

const char *optional_probe_path(const char *name)
{
    char path[PATH_MAX];
    return realpath(expected_probe(name), path) ? format("%s", path) : NULL;
}

const char *probe_path(const char *name)
{
    const char *path = optional_probe_path(name);
    const char *problem = strerror(errno);
    if (!path)
        fail("cannot find %s: %s\nSonde's bin and lib folders must stay side by side.",
             expected_probe(name), problem);
    return path;
}
