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

struct keeper {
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
    _Atomic uint64_t flushes_asked;
    _Atomic uint64_t flushes_done;
};

static sem_t wake_up;
static pthread_once_t wake_up_made = PTHREAD_ONCE_INIT;
static THREAD_LOCAL bool is_keeper;

static void make_wake_up(void)
{
    sem_init(&wake_up, 0, 0);
}

void keeper_wake(void)
{
    sem_post(&wake_up);
}

bool keeper_is_this_thread(void)
{
    return is_keeper;
}

struct ring *keeper_ring(const struct keeper *keeper)
{
    return keeper->ring;
}

int snapshot_to_file(struct ring *ring, const struct session *session, const char *path,
                     enum trigger trigger)
{
    struct ring *copy = snapshot_copy(ring, (uint32_t)session->chunk_count);
    if (trigger != TRIGGER_REQUEST)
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

static void serve_trigger(struct keeper *keeper)
{
    enum trigger trigger = keeper->ring->trigger;
    char path[PATH_MAX];
    if (trigger == TRIGGER_NONE || !path_for_snapshot(keeper->output.path, path))
        return;
    int error = snapshot_to_file(keeper->ring, keeper->session, path, trigger);
    if (error)
        dprintf(STDERR_FILENO, "sonde: cannot write %s: %s\n", path, strerror(error));
    else
        dprintf(STDERR_FILENO, "sonde: wrote the snapshot %s %s\n", path, trigger_reason(trigger));
}

static void note_time(struct keeper *keeper)
{
    keeper->journal->tick_length = clock_tick_length(&keeper->output.clock);
    keeper->journal->last_tick = clock_ticks(keeper->output.clock.source);
}

static void rest(int milliseconds)
{
    uint64_t until = clock_ns(CLOCK_MONOTONIC) + (uint64_t)milliseconds * 1000000;
    struct timespec deadline = {(time_t)(until / 1000000000), (long)(until % 1000000000)};
    sem_clockwait(&wake_up, CLOCK_MONOTONIC, &deadline);
    while (sem_trywait(&wake_up) == 0)
        ;
}

static int finish(struct keeper *keeper)
{
    struct output *output = &keeper->output;
    int error = 0;
    if (keeper->drain)
        drain_finish(keeper->drain);
    else
        error = snapshot_write(snapshot_copy(keeper->ring, (uint32_t)keeper->session->chunk_count),
                               1, output->writer, &output->clock);
    int closing = output_close(output);
    return error ? error : closing;
}

static void *keep(void *context)
{
    struct keeper *keeper = context;
    is_keeper = true;
    thread_enter(); /* for good: a sink that records would feed itself */
    recorder_own_work++;
    pthread_setname_np(pthread_self(), "sonde");
    for (int most = FIRST_REST_MS; !keeper->is_stopping; most = DRAIN_IDLE_MS) {
        int wanted = keeper->drain ? drain_rest(keeper->drain) : DRAIN_IDLE_MS;
        rest(MIN(wanted, most));
        uint64_t asked = keeper->flushes_asked;
        note_time(keeper);
        if (keeper->drain)
            drain_run(keeper->drain);
        else
            serve_trigger(keeper);
        if (asked != keeper->flushes_done)
            writer_flush(keeper->output.writer);
        keeper->error = writer_error(keeper->output.writer);
        keeper->flushes_done = asked;
    }
    keeper->error = finish(keeper);
    return NULL;
}

bool keeper_holds(const char *path)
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
static int map_ring_file(struct keeper *keeper)
{
    char path[PATH_MAX];
    if (!path_with_suffix(keeper->output.path, RING_FILE_SUFFIX, path))
        return ENAMETOOLONG;
    int error = check_file_size(keeper->size);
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
    memcpy(keeper->ring_path, path, sizeof path);
    flock(file, LOCK_EX);
    error = posix_fallocate(file, 0, (off_t)keeper->size);
    if (!error)
        keeper->ring = mmap(NULL, keeper->size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (keeper->ring == MAP_FAILED && !error)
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
static void retire_ring(struct keeper *keeper)
{
    void *zeros = map_zeros(keeper->size);
    if (zeros != MAP_FAILED)
        mremap(zeros, keeper->size, keeper->size, MREMAP_MAYMOVE | MREMAP_FIXED, keeper->ring);
}

static int make_ring(struct keeper *keeper)
{
    uint32_t chunks = (uint32_t)keeper->session->chunk_count;
    struct output *output = &keeper->output;
    keeper->size = ring_file_size(chunks);
    int error = output->path[0] ? map_ring_file(keeper) : 0;
    if (!output->path[0] && (keeper->ring = map_zeros(keeper->size)) == MAP_FAILED)
        error = errno;
    if (error)
        return error;

    process_prepare_ring(keeper->ring, keeper->session);
    keeper->journal = journal_of(keeper->ring, chunks);
    keeper->journal->overwrite = keeper->session->overwrite;
    keeper->journal->clock_origin = output->clock.origin;
    journal_checkpoint(keeper->journal, chunks, 0)->file_size = writer_size(output->writer);
    note_time(keeper);
    keeper->journal->first_block = output->first_block;
    return 0;
}

/* On the keeper's thread, since it may call the sink. */
static void *begin_keeping(void *context)
{
    struct keeper *keeper = context;
    if (keeper->drain)
        drain_keep_journal(keeper->drain, keeper->journal);
    return keep(keeper);
}

static int start_thread(struct keeper *keeper)
{
    if (!keeper->session->overwrite) {
        keeper->drain =
            drain_new(keeper->ring, keeper->size, 1, keeper->output.writer, &keeper->output.clock);
        if (!keeper->drain)
            return errno;
    }
    /* The program's signals are not for this thread. */
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&keeper->thread, NULL, begin_keeping, keeper);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error && keeper->drain)
        drain_finish(keeper->drain);
    return error;
}

int keeper_start(struct keeper **made, const char *path, struct sink *sink,
                 const struct session *session)
{
    pthread_once(&wake_up_made, make_wake_up);
    struct keeper *keeper = calloc(1, sizeof *keeper);
    int error = keeper ? output_open(&keeper->output, path, sink, session) : ENOMEM;
    if (error)
        goto failed;
    keeper->session = session;
    keeper->ring = MAP_FAILED;
    error = make_ring(keeper);
    if (!error)
        error = start_thread(keeper);
    if (!error) {
        *made = keeper;
        return 0;
    }
    if (keeper->ring != MAP_FAILED)
        munmap(keeper->ring, keeper->size);
    unlink(keeper->ring_path);
    output_discard(&keeper->output);
failed:
    sink_free(sink);
    free(keeper);
    return error;
}

int keeper_flush(struct keeper *keeper)
{
    uint64_t asked = ++keeper->flushes_asked;
    keeper_wake();
    while (keeper->flushes_done < asked)
        nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL);
    return keeper->error;
}

int keeper_stop(struct keeper *keeper)
{
    keeper->is_stopping = true;
    keeper_wake();
    pthread_join(keeper->thread, NULL);
    int error = keeper->error;
    retire_ring(keeper);
    unlink(keeper->ring_path);
    sink_free(keeper->output.sink);
    free(keeper);
    return error;
}

void keeper_forget(struct keeper *keeper)
{
    munmap(keeper->ring, keeper->size);
    make_wake_up();
}
