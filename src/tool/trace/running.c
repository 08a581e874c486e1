/* The recorder's lock, and a search for it in /proc. */
#include "tool/trace/running.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/format/paths.h"
#include "core/ring/journal.h"
#include "core/small_file.h"
#include "tool/base/files.h"
#include "tool/base/output.h"
#include "tool/trace/kept_folder.h"

/* The lock is on one byte, far past the end of any file, by which it is known from others. */
#define LOCKED_BYTE 4611686376779179109
#define QUOTED(number) #number
#define WORD_FOR(number) " " QUOTED(number) " "

/* So many recordings of one name are not left behind, or run at once. */
enum {
    SIBLINGS_TRIED = 9
};

static struct flock lock_of(short type)
{
    return (struct flock){.l_type = type, .l_whence = SEEK_SET, .l_start = LOCKED_BYTE, .l_len = 1};
}

void running_mark(int file)
{
    struct flock lock = lock_of(F_WRLCK);
    fcntl(file, F_OFD_SETLK, &lock);
}

void running_unmark(int file)
{
    struct flock lock = lock_of(F_UNLCK);
    fcntl(file, F_OFD_SETLK, &lock);
}

static bool is_marked(int file)
{
    struct flock lock = lock_of(F_RDLCK);
    return fcntl(file, F_OFD_GETLK, &lock) == 0 && lock.l_type == F_WRLCK &&
           lock.l_start == LOCKED_BYTE;
}

static bool is_in_use(int ring)
{
    return flock(ring, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

static bool file_is(bool (*test)(int file), const char *path)
{
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    bool is_so = file >= 0 && test(file);
    if (file >= 0)
        close(file);
    return is_so;
}

bool running_holds(const char *path, int file)
{
    char real[PATH_MAX];
    char ring[PATH_MAX];
    return is_marked(file) ||
           (realpath(path, real) && path_with_suffix(real, RING_FILE_SUFFIX, ring) &&
            file_is(is_in_use, ring));
}

bool running_is_writing(const char *path)
{
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    bool is_so = file >= 0 && running_holds(path, file);
    if (file >= 0)
        close(file);
    return is_so;
}

static const char *partial_path(const char *path, int number)
{
    return number > 1 ? format("%s" PARTIAL_SUFFIX "%d", path, number)
                      : format("%s" PARTIAL_SUFFIX, path);
}

const char *running_replacement(const char *path)
{
    for (int number = 1; number <= SIBLINGS_TRIED; number++) {
        const char *sibling = partial_path(followed_path(path), number);
        if (file_is(is_marked, sibling))
            return sibling;
    }
    return NULL;
}

const char *running_under(const char *path)
{
    return running_is_writing(path) ? path : running_replacement(path);
}

/* Touches no file that another program has open, since its file system may hang. */
static bool has_lock(const char *link, int64_t pid)
{
    char text[1024];
    struct stat status;
    if (lstat(link, &status) != 0 || (status.st_mode & (S_IRUSR | S_IWUSR)) != S_IWUSR)
        return false;
    small_file_read(format("/proc/%d/fdinfo/%s", (int)pid, basename(link)), text, sizeof text);
    return strstr(text, WORD_FOR(LOCKED_BYTE)) != NULL;
}

/* The file may lie in a container, or have been removed. */
static const char *path_behind(const char *link)
{
    char path[PATH_MAX] = {0};
    bool has_name = readlink(link, path, sizeof path - 1) > 0 && is_same_file(path, link);
    return has_name ? kept_link_to(path) ?: format("%s", path) : format("%s", link);
}

static void free_links(void *links)
{
    globfree(links);
}

running_recordings running_find(void)
{
    running_recordings found = {0};
    glob_t *links = NEW(glob_t);
    defer(free_links, links);
    glob("/proc/[0-9]*/fd/*", 0, NULL, links);
    for (size_t i = 0; i < links->gl_pathc; i++) {
        const char *link = links->gl_pathv[i];
        int64_t pid = strtol(link + strlen("/proc/"), NULL, 10);
        if (!has_lock(link, pid))
            continue;
        /* A recorder may be writing a snapshot too, and one that exports has a child. */
        bool is_known = false;
        vector_each (known, &found)
            is_known |= known->pid == (uint64_t)pid || is_same_file(known->path, link);
        struct running_recording recording = {path_behind(link), (uint64_t)pid};
        if (!is_known)
            *vector_push(&found) = recording;
    }
    return found;
}
