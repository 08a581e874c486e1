/* Finds the file to which a program's symbols were moved. */
#include "tool/symbols/debug_file.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

int open_regular(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) ? open(path, O_RDONLY | O_CLOEXEC)
                                                               : -1;
}

int debug_file_open(const char *path, const char *build_id, const char *link)
{
    char candidate[PATH_MAX];
    snprintf(candidate, sizeof candidate, "/usr/lib/debug/.build-id/%.2s/%s.debug", build_id,
             build_id + strnlen(build_id, 2));
    int descriptor = open_regular(candidate);
    if (descriptor >= 0 || !link)
        return descriptor;
    snprintf(candidate, sizeof candidate, "%.*s%s", (int)(basename(path) - path), path, link);
    return open_regular(candidate);
}
