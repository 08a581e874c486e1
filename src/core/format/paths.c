/* The names of the files beside a trace. */
#include "core/format/paths.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/format/file.h"

bool is_trace_file(const char *path)
{
    char magic[sizeof FILE_MAGIC] = "";
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return false;
    bool was_read = read(file, magic, sizeof magic - 1) > 0;
    close(file);
    return was_read && strcmp(magic, FILE_MAGIC) == 0;
}

static bool is_taken(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0;
}

bool path_with_suffix(const char *path, const char *suffix, char out[PATH_MAX])
{
    return snprintf(out, PATH_MAX, "%s%s", path, suffix) < PATH_MAX;
}

bool path_with_number(const char *path, unsigned number, char out[PATH_MAX])
{
    const char *extension = ends_with(text_of(path), ".sonde") ? ".sonde" : "";
    int stem = (int)(strlen(path) - strlen(extension));
    return snprintf(out, PATH_MAX, "%.*s.%u%s", stem, path, number, extension) < PATH_MAX;
}

bool path_for_snapshot(const char *path, char out[PATH_MAX])
{
    for (unsigned number = 1; path_with_number(path, number, out); number++) {
        if (!is_taken(out))
            return true;
    }
    return false;
}
