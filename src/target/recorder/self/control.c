/* The calls of sonde/record.h that a program records itself with, and SONDE_OUTPUT. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "core/quantity.h"
#include "target/recorder/hosts.h"
#include "target/recorder/self/drainer.h"
#include "target/recorder/sized.h"
#include "target/recorder/thread.h"

static bool can_record;

/* Orders start, flush, snapshot and stop. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool is_own;
static char path[PATH_MAX];
static sonde_options options;
static _Atomic(struct drainer *) drainer;

/* A child, or a second program, that is given the same name records beside it. */
static int open_ring(const struct session *session, struct ring **ring)
{
    char beside[PATH_MAX];
    bool is_taken = path[0] && (options.size == 0 || drainer_holds(path));
    if (is_taken && !path_with_number(path, (unsigned)getpid(), beside))
        return ENAMETOOLONG;
    struct sink *sink = options.sink ? sink_new(options.sink, options.user_data) : NULL;
    if (options.sink && !sink)
        return ENOMEM;
    struct drainer *made = NULL;
    int error = drainer_start(&made, is_taken ? beside : path, sink, session);
    if (!error)
        *ring = drainer_ring(made);
    drainer = made;
    return error;
}

static bool wake(void)
{
    drainer_wake();
    return SONDE_RECORDING();
}

/* The sink stays with the parent. */
static bool start_child(void)
{
    pthread_mutex_init(&lock, NULL);
    if (drainer)
        drainer_forget(drainer);
    drainer = NULL;
    options = (sonde_options){0};
    is_own = path[0] != '\0';
    return is_own;
}

static int begin(const sonde_options *given, bool eagerly)
{
    static const struct host host = {open_ring, wake, start_child};
    static const uint64_t KNOWN_FLAGS = SONDE_RECORD_LOSSLESS | SONDE_RECORD_NO_TEXT |
                                        SONDE_RECORD_PAUSED | SONDE_RECORD_RING |
                                        SONDE_RECORD_TENSORS;
    struct session session = {
        .chunk_count =
            given->buffer_bytes ? given->buffer_bytes / RING_CHUNK_SIZE : RING_DEFAULT_CHUNKS,
        .lossless = (given->flags & (SONDE_RECORD_LOSSLESS | SONDE_RECORD_TENSORS)) != 0,
        .overwrite = (given->flags & SONDE_RECORD_RING) != 0,
        .slow_token_ns = given->slow_token_ns,
        .paused = (given->flags & SONDE_RECORD_PAUSED) != 0,
        .omit_content = (given->flags & SONDE_RECORD_NO_TEXT) != 0,
        .tensors = given->flags & SONDE_RECORD_TENSORS ? TENSORS_ALL : TENSORS_OFF,
        .last_layer = UINT64_MAX,
        .last_position = UINT64_MAX,
    };
    if (session.chunk_count < RING_MIN_CHUNKS || session.chunk_count > RING_MAX_CHUNKS ||
        given->flags & ~KNOWN_FLAGS || (!given->path && (!given->sink || session.overwrite)))
        return EINVAL;
    if (is_own || SONDE_RECORDING())
        return EBUSY;
    path[0] = '\0';
    int error = !can_record ? EAGAIN : given->path ? output_resolve(given->path, path) : 0;
    if (error)
        return error;

    struct clock clock = clock_start();
    session_set_clock(&session, &clock);
    options = *given;
    error = process_begin(&host, &session, eagerly);
    is_own = !error;
    return error;
}

static int start(const void *given)
{
    sonde_options known;
    return TAKE_SIZED(sonde_options, &known, given) ? begin(&known, true) : EINVAL;
}

static int flush(const void *unused)
{
    return !is_own ? EINVAL : drainer ? drainer_flush(drainer) : 0;
}

static int stop(const void *unused)
{
    if (!is_own)
        return EINVAL;
    process_end();
    struct drainer *last = atomic_exchange(&drainer, NULL);
    int error = last ? drainer_stop(last) : 0;
    process_release();
    is_own = false;
    return error;
}

static int snapshot(const void *wanted)
{
    char resolved[PATH_MAX];
    recorder_is_live(); /* makes the ring */
    struct ring *ring = process_ring_if_any();
    if (!ring || !wanted || !recorder_session()->overwrite)
        return EINVAL;
    int error = output_resolve(wanted, resolved);
    if (!error && drainer_holds(resolved))
        error = EBUSY;
    return error ? error : snapshot_to_file(ring, recorder_session(), resolved, TRIGGER_REQUEST);
}

static int in_turn(int (*action)(const void *), const void *argument)
{
    if (drainer_is_this_thread())
        return -EDEADLK;
    struct own_work own_work = own_work_begin();
    pthread_mutex_lock(&lock);
    int error = action(argument);
    pthread_mutex_unlock(&lock);
    own_work_end(own_work);
    return -error;
}

int sonde_start(const sonde_options *given)
{
    return in_turn(start, given);
}

int sonde_flush(void)
{
    return in_turn(flush, NULL);
}

int sonde_stop(void)
{
    return in_turn(stop, NULL);
}

int sonde_snapshot(const char *wanted)
{
    return in_turn(snapshot, wanted);
}

static void begin_from_environment(void)
{
    sonde_options wanted = {sizeof wanted, secure_getenv("SONDE_OUTPUT")};
    if (!wanted.path || !wanted.path[0])
        return;
    const char *ring = getenv("SONDE_RING");
    if (ring && ring[0]) {
        wanted.flags = SONDE_RECORD_RING;
        wanted.buffer_bytes = MAX(quantity_of_bytes(ring), 1);
    }
    int error = begin(&wanted, false);
    if (error)
        dprintf(STDERR_FILENO, "sonde: %s runs unrecorded: %s: %s\n", program_invocation_short_name,
                error == EINVAL ? "SONDE_RING" : "SONDE_OUTPUT",
                error == EINVAL ? "it takes a size from 64K to 1G" : strerror(error));
}

__attribute__((constructor)) static void at_load(void)
{
    OWN_WORK();
    can_record = process_watch();
    if (can_record && !recording_join())
        begin_from_environment();
}

/* A signal handler may call exit() in mid-event. The ring then stays for a reader to merge. */
__attribute__((destructor)) static void at_exit(void)
{
    if (this_thread.place.busy || pthread_mutex_trylock(&lock) != 0)
        return;
    int error = is_own ? stop(NULL) : 0;
    pthread_mutex_unlock(&lock);
    if (error)
        dprintf(STDERR_FILENO, "sonde: cannot write %s: %s\n", path, strerror(error));
}
