/* Cuts a recording into parts. trace/kept_folder.h has the files. */
#include "tool/collect/keeper.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tool/collect/reduce.h"
#include "tool/trace/kept_folder.h"

enum {
    LOCK_TRIES = 100, /* a reducer outlives a killed recorder for a moment */
    LOCK_PAUSE_MS = 20,
    RETRY_SECONDS = 10,
    REDUCER_PRIORITY = 15
};

static const char REDUCER_NAME[] = "sonde-reduce";

struct keeper {
    const char *link;
    struct reduction reduction;
    bool waits;
    void (*tell)(const char *message);
    int lock;
    const char *limit; /* as the reducer is told it */
    uint64_t part;
    uint64_t preamble; /* bytes of this part that repeat earlier ones */
    uint64_t retry_ns;
    bool has_failed;
    bool has_work;
    pid_t reducer;
    struct trace_file *file;
    const struct recording_event *description;
};

static void unlock(void *context)
{
    const struct keeper *keeper = context;
    if (keeper->lock >= 0)
        close(keeper->lock);
}

static void lock_folder(struct keeper *keeper)
{
    const char *folder = keeper->reduction.folder;
    if (mkdir(folder, 0700) != 0 && errno != EEXIST)
        fail("cannot make the folder %s: %s", folder, strerror(errno));
    keeper->lock = open(format("%s/lock", folder), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (keeper->lock < 0)
        fail("cannot write in %s: %s", folder, strerror(errno));
    for (int tries = 1; flock(keeper->lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
         tries++) {
        if (tries == LOCK_TRIES)
            fail("another `sonde record` is writing %s; stop it, or choose another name with -o",
                 keeper->link);
        poll(NULL, 0, LOCK_PAUSE_MS);
    }
}

static void move_earlier_away(const struct keeper *keeper)
{
    struct stat status;
    if (kept_folder_of(keeper->link) || lstat(keeper->link, &status) != 0)
        return;
    const char *fate = trace_file_put_aside(keeper->link);
    if (!fate)
        fail("cannot move the earlier %s out of the way: %s", keeper->link, strerror(errno));
    keeper->tell(fate);
}

struct keeper *keeper_open(const char *path, uint64_t limit, bool waits,
                           void (*tell)(const char *message))
{
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        fail("--keep writes files of its own, so %s must not be a folder, a pipe or a device",
             path);
    struct keeper *keeper = NEW(struct keeper);
    const char *folder = kept_folder_of(path) ?: format("%s" KEPT_SUFFIX, path);
    *keeper = (struct keeper){path, {path, folder, limit}, waits, tell, .lock = -1};
    keeper->limit = format("%llu", (unsigned long long)limit);
    defer(unlock, keeper);
    lock_folder(keeper);
    move_earlier_away(keeper);
    struct kept_folder kept = kept_folder_list(folder);
    keeper->part = kept.reduced;
    vector_each (part, &kept.events)
        keeper->part = MAX(keeper->part, part->first);
    keeper->has_work = keeper->part > 0;
    return keeper;
}

static void point_link(const struct keeper *keeper, uint64_t part)
{
    const char *folder = keeper->reduction.folder;
    bool is_beside = strcmp(folder, format("%s" KEPT_SUFFIX, keeper->link)) == 0;
    char old[PATH_MAX] = {0};
    if (!is_beside && readlink(keeper->link, old, sizeof old - 1) > 0 && strrchr(old, '/'))
        *strrchr(old, '/') = '\0';
    const char *fresh = format("%s.new-link", keeper->link);
    unlink(fresh);
    if (symlink(kept_events_path(old[0] ? old : basename(folder), part), fresh) != 0 ||
        rename(fresh, keeper->link) != 0)
        fail("cannot make the link %s: %s", keeper->link, strerror(errno));
}

/* Its first block says which part it is, and nothing of any process. */
static struct trace_file *create_part(struct keeper *keeper, uint64_t part)
{
    const char *unnamed = format("%s/events.partial", keeper->reduction.folder);
    unlink(unnamed);
    struct trace_file *file = trace_file_create(unnamed);
    file->clock = keeper->file ? keeper->file->clock : file->clock;
    struct recording_event description = *keeper->description;
    description.clock = text_of(clock_name(file->clock.source));
    uint64_t ticks = clock_elapsed(&file->clock);
    writer_note(
        file->writer, 0, ticks, EVENT_PART,
        &(struct part_event){part, description.unix_ns, PART_EVENTS, UNKNOWN, UNKNOWN, UNKNOWN});
    writer_note(file->writer, 0, ticks, EVENT_RECORDING, &description);
    writer_flush(file->writer);
    const char *path = kept_events_path(keeper->reduction.folder, part);
    errno = writer_error(file->writer);
    if (errno || rename(unnamed, path) != 0)
        fail("cannot write %s: %s", path, strerror(errno));
    return file;
}

struct trace_file *keeper_begin(struct keeper *keeper, const struct recording_event *description)
{
    keeper->description = description;
    keeper->file = create_part(keeper, ++keeper->part);
    keeper->file->path = keeper->file->wanted = keeper->link;
    point_link(keeper, keeper->part);
    return keeper->file;
}

/* What could not be written counts as a part that is missing. */
static void begin_next_part(void *context)
{
    struct keeper *keeper = context;
    struct trace_file *file = keeper->file;
    writer_flush(file->writer);
    uint64_t part = keeper->part + (writer_error(file->writer) ? 2 : 1);
    const struct trace_file *next = create_part(keeper, part);
    writer_finish(file->writer);
    dup3(next->descriptor, file->descriptor, O_CLOEXEC);
    writer_restart(file->writer);
    keeper->part = part;
    keeper->has_work = true;
    point_link(keeper, part);
}

/* Only the first of a row of failures is told. */
static bool attempt(struct keeper *keeper, void (*work)(void *context))
{
    struct failure failure;
    bool has_worked = job_run(work, keeper, &failure);
    if (!has_worked && !keeper->has_failed)
        keeper->tell(failure.message);
    keeper->has_failed = !has_worked;
    return has_worked;
}

static void reap_reducer(struct keeper *keeper, bool waits)
{
    if (keeper->reducer > 0 && waitpid(keeper->reducer, NULL, waits ? 0 : WNOHANG) != 0)
        keeper->reducer = 0;
}

/* The recorder has other threads, and a copy of it would wait for ever for a lock that one of them
 * held. So the child only makes system calls until it is a new program. That keeps the folder's
 * lock. */
static void start_reducer(struct keeper *keeper)
{
    pid_t recorder = getpid();
    keeper->reducer = fork();
    keeper->has_work = keeper->reducer < 0;
    if (keeper->reducer != 0)
        return;
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != recorder)
        _exit(1);
    if (!keeper->waits)
        setpriority(PRIO_PROCESS, 0, REDUCER_PRIORITY);
    fcntl(keeper->lock, F_SETFD, 0);
    execl("/proc/self/exe", REDUCER_NAME, keeper->link, keeper->reduction.folder, keeper->limit,
          NULL);
    _exit(1);
}

bool keeper_is_reducer(int count, char *const *words)
{
    return count == 4 && strcmp(words[0], REDUCER_NAME) == 0;
}

bool keeper_reduce(char *const *words, struct failure *failure)
{
    prctl(PR_SET_NAME, REDUCER_NAME);
    struct reduction reduction = {words[1], words[2], strtoull(words[3], NULL, 10)};
    return reduce_all(&reduction, failure);
}

static void drop_backlog(void *context)
{
    const struct keeper *keeper = context;
    if (reduce_drop_backlog(&keeper->reduction))
        keeper->tell("old events were removed before they could be reduced, to stay within --keep");
}

static void turn_part(struct keeper *keeper, struct rings *rings, uint64_t now)
{
    struct writer *writer = keeper->file->writer;
    uint64_t part = keeper->part;
    int error = writer_error(writer);
    if (!attempt(keeper, begin_next_part) || error)
        keeper->retry_ns = now + RETRY_SECONDS * 1000000000ULL;
    keeper->has_work = true;
    if (keeper->part == part)
        return;
    if (error)
        keeper->tell("some events could not be written; the recording goes on");
    rings_restate(rings);
    writer_flush(writer);
    keeper->preamble = writer_size(writer);
    if (keeper->waits)
        reap_reducer(keeper, true);
    attempt(keeper, drop_backlog);
}

bool keeper_serve(struct keeper *keeper, struct rings *rings)
{
    uint64_t part = keeper->part;
    struct writer *writer = keeper->file->writer;
    bool is_full = writer_size(writer) - keeper->preamble >= reduce_part_size(&keeper->reduction);
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    if ((is_full || writer_error(writer)) && now >= keeper->retry_ns)
        turn_part(keeper, rings, now);
    reap_reducer(keeper, false);
    if (keeper->has_work && keeper->reducer <= 0)
        start_reducer(keeper);
    return keeper->part != part;
}

pid_t keeper_reducer(const struct keeper *keeper)
{
    return MAX(keeper->reducer, 0);
}

void keeper_finish(struct keeper *keeper)
{
    reap_reducer(keeper, true);
    struct failure failure;
    if (!reduce_all(&keeper->reduction, &failure))
        keeper->tell(failure.message);
}
