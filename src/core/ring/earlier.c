/* Keeps the earlier traces of one name, within a bound. */
#include "core/ring/earlier.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/format/paths.h"
#include "core/ring/journal.h"
#include "core/small_file.h"

struct kept {
    unsigned number;
    int64_t written_ns;
};

static bool name_for(const char *path, const char *suffix, unsigned number, char out[PATH_MAX])
{
    int size = number > 1 ? snprintf(out, PATH_MAX, "%s%s%u", path, suffix, number)
                          : snprintf(out, PATH_MAX, "%s%s", path, suffix);
    return size < PATH_MAX;
}

static bool find_ring(const char *path, char ring[PATH_MAX])
{
    char start[sizeof(uint64_t) + 1] = {0};
    uint64_t magic = 0;
    struct stat status;
    if (path_with_suffix(path, RING_FILE_SUFFIX, ring) && lstat(ring, &status) == 0 &&
        S_ISREG(status.st_mode))
        small_file_read(ring, start, sizeof start);
    memcpy(&magic, start, sizeof magic);
    return is_ring_magic(magic);
}

int earlier_move(const char *from, const char *to)
{
    char from_ring[PATH_MAX];
    char to_ring[PATH_MAX];
    if (rename(from, to) != 0)
        return errno;
    if (is_trace_file(to) && find_ring(from, from_ring) &&
        (find_ring(to, to_ring) || access(to_ring, F_OK) != 0))
        rename(from_ring, to_ring);
    return 0;
}

int earlier_remove(const char *path)
{
    char ring[PATH_MAX];
    if (unlink(path) != 0)
        return errno;
    if (find_ring(path, ring))
        unlink(ring);
    return 0;
}

static bool is_removable(const char *path, const struct stat *status,
                         const struct trace_judge *judge)
{
    return S_ISREG(status->st_mode) && (status->st_mode & S_IWUSR) && status->st_uid == geteuid() &&
           is_trace_file(path) && !judge->is_running(path);
}

static void insert_by_age(struct kept *oldest_first, size_t count, struct kept added)
{
    for (; count > 0 && oldest_first[count - 1].written_ns > added.written_ns; count--)
        oldest_first[count] = oldest_first[count - 1];
    oldest_first[count] = added;
}

/* Whether the oldest is the only good one. */
static bool must_spare_oldest(const char *path, const char *suffix, const char *coming,
                              const struct kept oldest_first[EARLIER_KEPT],
                              const struct trace_judge *judge)
{
    char name[PATH_MAX];
    if (coming && judge->is_good(coming))
        return false;
    for (size_t i = EARLIER_KEPT; i-- > 0;) {
        if (name_for(path, suffix, oldest_first[i].number, name) && judge->is_good(name))
            return i == 0;
    }
    return false;
}

int earlier_make_room(const char *path, const char *suffix, const char *coming,
                      const struct trace_judge *judge, struct free_name *name)
{
    char *place = name->path;
    name->was_a_trace = false;
    struct stat status;
    struct kept kept[EARLIER_KEPT];
    bool adds_a_trace =
        !coming || (lstat(coming, &status) == 0 && is_removable(coming, &status, judge));
    for (unsigned number = 1, count = 0; count < EARLIER_KEPT; number++) {
        if (!name_for(path, suffix, number, place))
            return ENAMETOOLONG;
        if (lstat(place, &status) != 0)
            return errno == ENOENT ? 0 : errno;
        if (adds_a_trace && is_removable(place, &status, judge))
            insert_by_age(
                kept, count++,
                (struct kept){number, status.st_mtim.tv_sec * 1000000000 + status.st_mtim.tv_nsec});
    }
    name_for(path, suffix, kept[must_spare_oldest(path, suffix, coming, kept, judge)].number,
             place);
    int error = earlier_remove(place);
    name->was_a_trace = !error;
    return error == ENOENT ? 0 : error;
}

int earlier_put_aside(const char *path, const struct trace_judge *judge, struct free_name *name)
{
    int error = earlier_make_room(path, ".old", path, judge, name);
    return error ? error : earlier_move(path, name->path);
}
