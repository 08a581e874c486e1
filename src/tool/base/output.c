/* Writes a file without a name, and names it when it is whole. However the command ends, nothing is
 * left behind. */
#include "tool/base/output.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tool/base/files.h"

const char *followed_path(const char *path)
{
    char resolved[PATH_MAX];
    struct stat status;
    bool is_link = lstat(path, &status) == 0 && S_ISLNK(status.st_mode);
    return is_link && realpath(path, resolved) ? format("%s", resolved) : path;
}

static void abandon(void *context)
{
    struct output *output = context;
    if (output->stream)
        fclose(output->stream);
    if (output->temporary)
        unlink(output->temporary);
}

void output_spare(const char *path, const char *input)
{
    if (path && input && is_same_file(path, input))
        fail("cannot write %s: it is the input; choose another name", path);
}

static const char *temporary_name(const struct output *output)
{
    return format("%s.%d.partial", output->replaced, getpid());
}

static FILE *open_nameless(const char *path)
{
    const char *slash = strrchr(path, '/');
    const char *folder = slash ? format("%.*s/", (int)(slash - path), path) : ".";
    int file = open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
    FILE *stream = file < 0 ? NULL : fdopen(file, "w");
    if (file >= 0 && !stream)
        close(file);
    return stream;
}

/* NFS and FAT have no nameless files, and one can be given a name only through /proc. A name that
 * cannot be made must fail now, and not after the work. */
static void open_replacement(struct output *output)
{
    const char *temporary = temporary_name(output);
    if (access(temporary, F_OK) != 0 && errno == ENOENT && output->replaced[0] &&
        access("/proc/self/fd", X_OK) == 0)
        output->stream = open_nameless(output->replaced);
    if (!output->stream && (output->stream = fopen(temporary, "wxe")))
        output->temporary = temporary;
}

/* linkat() replaces nothing, so the file has its temporary name for a moment. */
static bool give_temporary_name(struct output *output)
{
    const char *temporary = temporary_name(output);
    const char *open_file = format("/proc/self/fd/%d", fileno(output->stream));
    if (linkat(AT_FDCWD, open_file, AT_FDCWD, temporary, AT_SYMLINK_FOLLOW) == 0)
        output->temporary = temporary;
    return output->temporary;
}

struct output *output_open(const char *path, const char *input)
{
    struct output *output = NEW(struct output);
    if (!path || strcmp(path, "-") == 0) {
        output->stream = stdout;
        return output;
    }
    output->path = path;
    defer(abandon, output);
    struct stat status;
    bool exists = stat(path, &status) == 0;
    output_spare(path, input);
    /* The shell may have opened a file for a descriptor, which must not be replaced. */
    if (exists && (!S_ISREG(status.st_mode) || names_descriptor(path))) {
        output->stream = fopen(path, "ae");
    } else if (!exists || access(path, W_OK) == 0) {
        output->path = output->replaced = followed_path(path);
        open_replacement(output);
        if (output->stream && exists)
            fchmod(fileno(output->stream), status.st_mode & 0777);
    }
    if (!output->stream)
        fail("cannot write %s: %s", path, strerror(errno));
    return output;
}

void output_commit(struct output *output)
{
    const char *name = output->path ? output->path : "the output";
    if (fflush(output->stream) != 0 || ferror(output->stream) ||
        (output->replaced && !output->temporary && !give_temporary_name(output)))
        fail("cannot write %s: %s", name, strerror(errno));
    if (!output->path)
        return;
    FILE *stream = output->stream;
    output->stream = NULL;
    if (fclose(stream) != 0 || (output->temporary && rename(output->temporary, output->path) != 0))
        fail("cannot write %s: %s", name, strerror(errno));
    output->temporary = NULL;
}
