/* Drains the ring into the trace on a background thread; for a flight recorder, takes snapshots. */
#include "target/recorder/self/drainer.h"

#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/ring/snapshot.h"
#include "target/recorder/hosts.h"
#include "target/recorder/thread.h"

/* The first rest is short, so that the journal soon has a good length for the tick. */
enum {
    FIRST_REST_MS = 10
};

struct drainer {
    const struct session *session;
    struct output output;
    char ring_path[PATH_MAX]; /* empty if the ring is no file */
    struct ring *ring;
    size_t size;
    struct journal *journal;
    struct drain *drain; /* NULL for a flight recorder */
    pthread_t thread;
    atomic_bool is_stopping;
    atomic_int error;
    struct late_tokens late;
    uint64_t paused_at; /* ticks */
    _Atomic uint64_t flushes_asked;
    _Atomic uint64_t flushes_done;
};

static sem_t wake_up;
static pthread_once_t wake_up_made = PTHREAD_ONCE_INIT;
static THREAD_LOCAL bool is_drainer;

static void make_wake_up(void)
{
    sem_init(&wake_up, 0, 0);
}

void drainer_wake(void)
{
    sem_post(&wake_up);
}

bool drainer_is_this_thread(void)
{
    return is_drainer;
}

struct ring *drainer_ring(const struct drainer *drainer)
{
    return drainer->ring;
}

int snapshot_to_file(struct ring *ring, const struct session *session, const char *path,
                     enum trigger trigger)
{
    struct ring *copy = snapshot_copy(ring, (uint32_t)session->chunk_count);
    if (trigger != TRIGGER_REQUEST && trigger != TRIGGER_LATE_TOKEN)
        ring->trigger = TRIGGER_NONE;
    struct output *output = malloc(sizeof *output);
    int error = copy && output ? output_open(output, path, NULL, session) : ENOMEM;
    if (error) {
        free(copy);
    } else {
        snapshot_explain(trigger, output->writer, &output->clock);
        error = snapshot_write(copy, 1, output->writer, &output->clock);
        if (error)
            output_discard(output);
        else
            error = output_close(output);
    }
    free(output);
    return error;
}

static bool is_token_overdue(struct drainer *drainer)
{
    struct clock *clock = &drainer->output.clock;
    struct pulse_reading reading = pulse_read(&drainer->ring->pulse);
    uint64_t now = clock_ticks(clock->source);
    if (!drainer->ring->running)
        drainer->paused_at = now;
    uint64_t since = MIN(MAX(reading.since, drainer->paused_at), now);
    return (reading.worker || reading.requests > 0) &&
           late_token_is_news(&drainer->late, drainer->session->slow_token_ns, reading.since,
                              ticks_to_ns(now - since, clock_tick_length(clock)));
}

static void serve_trigger(struct drainer *drainer)
{
    enum trigger trigger = drainer->ring->trigger;
    if (trigger == TRIGGER_NONE && is_token_overdue(drainer))
        trigger = TRIGGER_LATE_TOKEN;
    char path[PATH_MAX];
    if (trigger == TRIGGER_NONE || !path_for_snapshot(drainer->output.path, path))
        return;
    int error = snapshot_to_file(drainer->ring, drainer->session, path, trigger);
    if (error)
        dprintf(STDERR_FILENO, "sonde: cannot write %s: %s\n", path, strerror(error));
    else
        dprintf(STDERR_FILENO, "sonde: wrote the snapshot %s %s\n", path, trigger_reason(trigger));
}

static void note_time(struct drainer *drainer)
{
    drainer->journal->tick_length = clock_tick_length(&drainer->output.clock);
    drainer->journal->last_tick = clock_ticks(drainer->output.clock.source);
}

static void rest(int milliseconds)
{
    uint64_t until = clock_ns(CLOCK_MONOTONIC) + (uint64_t)milliseconds * 1000000;
    struct timespec deadline = {(time_t)(until / 1000000000), (long)(until % 1000000000)};
    sem_clockwait(&wake_up, CLOCK_MONOTONIC, &deadline);
    while (sem_trywait(&wake_up) == 0)
        ;
}

static int finish(struct drainer *drainer)
{
    struct output *output = &drainer->output;
    int error = 0;
    if (drainer->drain)
        drain_finish(drainer->drain);
    else
        error =
            snapshot_write(snapshot_copy(drainer->ring, (uint32_t)drainer->session->chunk_count), 1,
                           output->writer, &output->clock);
    int closing = output_close(output);
    return error ? error : closing;
}

static void *keep(void *context)
{
    struct drainer *drainer = context;
    is_drainer = true;
    thread_enter(); /* for good: a sink that records would feed itself */
    recorder_own_work++;
    pthread_setname_np(pthread_self(), "sonde");
    for (int most = FIRST_REST_MS; !drainer->is_stopping; most = DRAIN_IDLE_MS) {
        int wanted = drainer->drain ? drain_rest(drainer->drain) : DRAIN_IDLE_MS;
        rest(MIN(wanted, most));
        uint64_t asked = drainer->flushes_asked;
        note_time(drainer);
        if (drainer->drain)
            drain_sweep(drainer->drain);
        else
            serve_trigger(drainer);
        if (asked != drainer->flushes_done)
            writer_flush(drainer->output.writer);
        drainer->error = writer_error(drainer->output.writer);
        drainer->flushes_done = asked;
    }
    drainer->error = finish(drainer);
    return NULL;
}

bool drainer_holds(const char *path)
{
    char ring_path[PATH_MAX];
    int file = path_with_suffix(path, RING_FILE_SUFFIX, ring_path)
                   ? open(ring_path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)
                   : -1;
    if (file < 0)
        return false;
    uint32_t pid = 0;
    bool is_held = flock(file, LOCK_SH | LOCK_NB) != 0 ||
                   (pread(file, &pid, sizeof pid, offsetof(struct ring, pid)) == sizeof pid &&
                    pid == (uint32_t)getpid());
    close(file);
    return is_held;
}

/* The lock lasts as long as the mapping, and tells others that the program lives. The file is
 * allocated in full, since a store to a hole raises SIGBUS on a full disk. */
static int map_ring_file(struct drainer *drainer)
{
    char path[PATH_MAX];
    if (!path_with_suffix(drainer->output.path, RING_FILE_SUFFIX, path))
        return ENAMETOOLONG;
    int error = check_file_size(drainer->size);
    if (error)
        return error;
    uint64_t magic = 0;
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file >= 0 && read(file, &magic, sizeof magic) >= 0 && (magic == 0 || is_ring_magic(magic)))
        unlink(path); /* its trace is gone */
    if (file >= 0)
        close(file);

    file = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0)
        return errno;
    memcpy(drainer->ring_path, path, sizeof path);
    flock(file, LOCK_EX);
    error = posix_fallocate(file, 0, (off_t)drainer->size);
    if (!error)
        drainer->ring = mmap(NULL, drainer->size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (drainer->ring == MAP_FAILED && !error)
        error = errno;
    close(file);
    return error;
}

static void *map_zeros(size_t size)
{
    return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1,
                0);
}

/* Puts fresh pages in the ring's place in one step, for the threads that may be in mid-event. */
static void retire_ring(struct drainer *drainer)
{
    void *zeros = map_zeros(drainer->size);
    if (zeros != MAP_FAILED)
        mremap(zeros, drainer->size, drainer->size, MREMAP_MAYMOVE | MREMAP_FIXED, drainer->ring);
}

static int make_ring(struct drainer *drainer)
{
    uint32_t chunks = (uint32_t)drainer->session->chunk_count;
    struct output *output = &drainer->output;
    drainer->size = ring_file_size(chunks);
    int error = output->path[0] ? map_ring_file(drainer) : 0;
    if (!output->path[0] && (drainer->ring = map_zeros(drainer->size)) == MAP_FAILED)
        error = errno;
    if (error)
        return error;

    process_prepare_ring(drainer->ring, drainer->session);
    drainer->journal = journal_of(drainer->ring, chunks);
    drainer->journal->overwrite = drainer->session->overwrite;
    drainer->journal->clock_origin = output->clock.origin;
    journal_checkpoint(drainer->journal, chunks, 0)->file_size = writer_size(output->writer);
    note_time(drainer);
    drainer->journal->first_block = output->first_block;
    return 0;
}

/* On the drainer's thread, since it may call the sink. */
static void *begin_keeping(void *context)
{
    struct drainer *drainer = context;
    if (drainer->drain)
        drain_keep_journal(drainer->drain, drainer->journal);
    return keep(drainer);
}

static int start_thread(struct drainer *drainer)
{
    if (!drainer->session->overwrite) {
        drainer->drain = drain_new(drainer->ring, drainer->size, 1, drainer->output.writer,
                                   &drainer->output.clock);
        if (!drainer->drain)
            return errno;
    }
    /* The program's signals are not for this thread. */
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&drainer->thread, NULL, begin_keeping, drainer);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error && drainer->drain)
        drain_finish(drainer->drain);
    return error;
}

int drainer_start(struct drainer **made, const char *path, struct sink *sink,
                  const struct session *session)
{
    pthread_once(&wake_up_made, make_wake_up);
    struct drainer *drainer = calloc(1, sizeof *drainer);
    int error = drainer ? output_open(&drainer->output, path, sink, session) : ENOMEM;
    if (error)
        goto failed;
    drainer->session = session;
    drainer->ring = MAP_FAILED;
    error = make_ring(drainer);
    if (!error)
        error = start_thread(drainer);
    if (!error) {
        *made = drainer;
        return 0;
    }
    if (drainer->ring != MAP_FAILED)
        munmap(drainer->ring, drainer->size);
    unlink(drainer->ring_path);
    output_discard(&drainer->output);
failed:
    sink_free(sink);
    free(drainer);
    return error;
}

int drainer_flush(struct drainer *drainer)
{
    uint64_t asked = ++drainer->flushes_asked;
    drainer_wake();
    while (drainer->flushes_done < asked)
        nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL);
    return drainer->error;
}

int drainer_stop(struct drainer *drainer)
{
    drainer->is_stopping = true;
    drainer_wake();
    pthread_join(drainer->thread, NULL);
    int error = drainer->error;
    retire_ring(drainer);
    unlink(drainer->ring_path);
    sink_free(drainer->output.sink);
    free(drainer);
    return error;
}

void drainer_forget(struct drainer *drainer)
{
    munmap(drainer->ring, drainer->size);
    make_wake_up();
}
