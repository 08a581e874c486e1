/* Whole files and folders. */
#include "tool/base/files.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

enum {
    PIECE_SIZE = 64 << 10,
    OPEN_FOLDERS = 16
};

static void close_stream(void *context)
{
    FILE **stream = context;
    if (*stream)
        fclose(*stream);
    *stream = NULL;
}

struct text file_read(const char *path, size_t limit)
{
    FILE **stream = NEW(FILE *);
    defer(close_stream, stream);
    *stream = fopen(path, "re");
    string_builder all = {0};
    append(&all, text_of(""));
    char piece[PIECE_SIZE];
    for (size_t size = 0;
         *stream && (size = fread(piece, 1, MIN(sizeof piece, limit - all.count), *stream));)
        append(&all, (struct text){piece, size});
    if (!*stream || ferror(*stream))
        fail("cannot read %s: %s", path, strerror(errno));
    close_stream(stream);
    return (struct text){all.items, all.count};
}

struct text file_tail(const char *path, size_t size)
{
    char *tail = allocate(size + 1, 1);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return text_of("");
    off_t end = lseek(file, 0, SEEK_END);
    ssize_t got = pread(file, tail, size, MAX(end - (off_t)size, 0));
    close(file);
    return (struct text){tail, (size_t)MAX(got, 0)};
}

int64_t file_size(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) ? status.st_size : -1;
}

const char *file_hash(const char *path)
{
    int file = file_size(path) < 0 ? -1 : open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return NULL;
    XXH3_state_t state;
    XXH3_128bits_reset(&state);
    char piece[PIECE_SIZE];
    ssize_t size = 0;
    while ((size = read(file, piece, sizeof piece)) > 0)
        XXH3_128bits_update(&state, piece, (size_t)size);
    close(file);
    XXH128_hash_t hash = XXH3_128bits_digest(&state);
    return size < 0 ? NULL : format("%016" PRIx64 "%016" PRIx64, hash.high64, hash.low64);
}

bool is_same_file(const char *path, const char *other)
{
    struct stat one;
    struct stat two;
    return stat(path, &one) == 0 && stat(other, &two) == 0 && one.st_dev == two.st_dev &&
           one.st_ino == two.st_ino;
}

bool names_descriptor(const char *path)
{
    return starts_with(path, "/dev/std") || starts_with(path, "/dev/fd/");
}

bool is_folder(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

void folder_make(const char *path)
{
    for (const char *end = path; *end;) {
        end += 1 + strcspn(end + 1, "/");
        const char *part = format("%.*s", (int)(end - path), path);
        int error = mkdir(part, 0777) == 0 ? 0 : errno;
        if (!is_folder(part))
            fail("cannot make the folder %s: %s", part, strerror(error));
    }
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    remove(path);
    return 0;
}

void folder_remove(const char *path)
{
    nftw(path, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

static void remove_scratch(void *path)
{
    folder_remove(path);
}

const char *scratch_parent(void)
{
    const char *parent = getenv("TMPDIR");
    return parent && parent[0] ? parent : "/tmp";
}

int file_for_scratch(void)
{
    char *path = format("%s/sonde-XXXXXX", scratch_parent());
    int file = mkostemp(path, O_CLOEXEC);
    if (file >= 0)
        unlink(path);
    return file;
}

const char *folder_for_scratch(void)
{
    const char *parent = scratch_parent();
    char *path = format("%s/sonde-XXXXXX", parent);
    if (!mkdtemp(path))
        fail("cannot make a folder in %s: %s\nTMPDIR names another place.", parent,
             strerror(errno));
    defer(remove_scratch, path);
    return absolute_path(path);
}

const char *absolute_path(const char *path)
{
    char resolved[PATH_MAX];
    if (!realpath(path, resolved))
        fail("cannot find %s: %s", path, strerror(errno));
    return format("%s", resolved);
}
