/* The files of a model. */
#include "core/model_parts.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

bool model_file_part(const char *path, int number, char part[PATH_MAX])
{
    const char *first = strstr(basename(path), "-00001-of-");
    if (first)
        snprintf(part, PATH_MAX, "%.*s-%05d%s", (int)(first - path), path, number,
                 first + strlen("-00001"));
    else
        snprintf(part, PATH_MAX, "%s", path);
    return (first || number == 1) && access(part, R_OK) == 0;
}
