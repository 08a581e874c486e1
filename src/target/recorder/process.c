/* Begins and ends a recording, makes the ring, and starts afresh after fork. */
#include "target/recorder/process.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "target/recorder/dictionary.h"
#include "target/recorder/thread.h"

/* A program in trouble should not be held up for long. */
enum {
    TRIGGER_WAITS = 1000
};
static const struct timespec TRIGGER_PAUSE = {.tv_nsec = 1000000};

int sonde_active;

/* Settings never change, and are never freed: a thread may still be reading the last recording's.
 */
struct kept_session {
    struct session session;
    const struct session *earlier;
};

static const struct session no_session = {.clock = CLOCK_SOURCE_SYSTEM};
static _Atomic(const struct session *) session = &no_session;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic(const struct host *) host;
static _Atomic(struct ring *) ring;    /* released by open_ring() */
static atomic_bool paused;             /* while there is no ring to say so */
static _Atomic uint64_t dropped_early; /* by signal handlers, likewise */
static atomic_uint triggered[TRIGGER_LIMIT];

bool sonde_recording(void)
{
    return SONDE_RECORDING();
}

const struct session *recorder_session(void)
{
    return atomic_load_explicit(&session, memory_order_acquire);
}

static void set_active(bool active)
{
    __atomic_store_n(&sonde_active, active ? thread_layout() : 0, __ATOMIC_RELEASE);
}

void process_prepare_ring(struct ring *fresh, const struct session *settings)
{
    uint32_t chunk_count = (uint32_t)settings->chunk_count;
    madvise(fresh, ring_size(chunk_count), MADV_DONTDUMP);
    fresh->magic = RING_MAGIC;
    fresh->chunk_count = chunk_count;
    fresh->pid = (uint32_t)getpid();
    fresh->parent = (uint32_t)getppid();
    strncpy(fresh->name, program_invocation_short_name, sizeof fresh->name - 1);
    atomic_init(&fresh->running, !paused);
    for (uint32_t base = 0; base < chunk_count; base += 64)
        atomic_init(&fresh->free[base / 64], UINT64_MAX >> (64 - MIN(chunk_count - base, 64)));
}

static int open_ring(void)
{
    struct ring *fresh = NULL;
    int error = atomic_load(&host)->open(session, &fresh);
    if (!error) {
        dictionary_mirror(fresh);
        ring = fresh;
        fresh->dropped[0].value += atomic_exchange(&dropped_early, 0);
    }
    return error;
}

struct ring *process_ring_if_any(void)
{
    return atomic_load_explicit(&ring, memory_order_acquire);
}

void process_count_drop(uint32_t thread)
{
    struct ring *present = process_ring_if_any();
    if (present && ring_is_running(present)) {
        present->dropped[thread % RING_COUNTER_SHARDS].value++;
    } else if (!present && !paused) {
        dropped_early++;
        present = ring; /* another thread may have made it meanwhile */
        if (present)
            present->dropped[0].value += atomic_exchange(&dropped_early, 0);
    }
}

void recorder_count_drops(uint64_t count)
{
    struct ring *present = process_ring_if_any();
    if (present && ring_is_running(present))
        present->dropped[0].value += count;
}

struct ring *process_ring_for_sums(void)
{
    struct ring *existing = process_ring_if_any();
    if (LIKELY(existing))
        return existing;

    struct own_work own_work = own_work_begin();
    pthread_mutex_lock(&lock);
    int error = !process_ring_if_any() && SONDE_RECORDING() ? open_ring() : 0;
    if (error)
        set_active(false);
    if (error && error != ECONNREFUSED)
        dprintf(STDERR_FILENO, "sonde: %s (pid %d) runs unrecorded: cannot make its %s: %s\n",
                program_invocation_short_name, getpid(),
                recorder_session()->address ? "buffer" : "trace file", strerror(error));
    pthread_mutex_unlock(&lock);
    own_work_end(own_work);
    return process_ring_if_any();
}

struct ring *process_ring(void)
{
    struct ring *present = process_ring_for_sums();
    if (present && UNLIKELY(!atomic_load_explicit(&present->is_marked, memory_order_relaxed)))
        present->is_marked = true;
    return present;
}

int process_begin(const struct host *chosen, const struct session *settings, bool eagerly)
{
    struct kept_session *kept = malloc(sizeof *kept);
    if (!kept || !thread_enter()) {
        free(kept);
        return ENOMEM;
    }
    pthread_mutex_lock(&lock);
    int error = host ? EBUSY : 0;
    if (error) {
        free(kept);
    } else {
        *kept = (struct kept_session){*settings, session};
        session = &kept->session;
        host = chosen;
        paused = settings->paused;
        for (int i = 0; i < TRIGGER_LIMIT; i++)
            triggered[i] = 0;
        error = eagerly ? open_ring() : 0;
        host = error ? NULL : chosen;
        set_active(!error);
    }
    pthread_mutex_unlock(&lock);
    thread_leave();
    return error;
}

void process_end(void)
{
    bool entered = thread_enter();
    pthread_mutex_lock(&lock);
    set_active(false);
    struct ring *last = atomic_exchange(&ring, NULL);
    if (last)
        last->running = false;
    dictionary_mirror(NULL);
    pthread_mutex_unlock(&lock);
    if (entered)
        thread_leave();
}

void process_release(void)
{
    host = NULL;
}

bool process_wake_drain(void)
{
    const struct host *present = host;
    return present && present->wake();
}

static void set_paused(bool value)
{
    if (!SONDE_RECORDING() || !thread_enter())
        return;
    struct ring *present = process_ring();
    if (present)
        present->running = !value;
    thread_leave();
}

void sonde_pause(void)
{
    set_paused(true);
}

void sonde_resume(void)
{
    set_paused(false);
}

/* A process that began paused needs its ring to hear that it may go on. */
static struct ring *made_ring(void)
{
    struct ring *present = process_ring_if_any();
    if ((!present || !present->is_marked) && SONDE_RECORDING() && thread_enter()) {
        present = process_ring();
        thread_leave();
    }
    return present;
}

bool recorder_is_live(void)
{
    struct ring *present = made_ring();
    return present && ring_is_running(present);
}

void recorder_notice(const char *code, bool is_warning, const char *message, const char *hint)
{
    made_ring();
    recorder_define(EVENT_NOTICE, &(struct notice_event){text_of(code), is_warning,
                                                         text_of(message), text_of(hint)});
}

void process_trigger(enum trigger trigger)
{
    struct ring *present = process_ring_if_any();
    unsigned most = trigger == TRIGGER_ERROR ? 1 : MAX_SLOW_TOKEN_SNAPSHOTS;
    if (!present || !recorder_session()->overwrite || triggered[trigger] >= most ||
        triggered[trigger]++ >= most)
        return;
    struct own_work own_work = own_work_begin();
    present->trigger = trigger;
    for (int i = 0; i < TRIGGER_WAITS && present->trigger && process_wake_drain(); i++)
        nanosleep(&TRIGGER_PAUSE, NULL);
    own_work_end(own_work);
}

/* Nothing is locked around fork, so it cannot deadlock. What the locks guard is valid at every
 * instant, and the child only has to unlock them. */
static void start_child(void)
{
    pthread_mutex_init(&lock, NULL);
    struct ring *parents = atomic_exchange(&ring, NULL);
    if (parents) {
        paused = !ring_is_running(parents);
        munmap(parents, ring_size((uint32_t)recorder_session()->chunk_count));
    }
    dropped_early = 0;
    dictionary_start_child();
    thread_start_child();
    if (host && !atomic_load(&host)->start_child()) {
        set_active(false);
        host = NULL;
    }
}

bool process_watch(void)
{
    return thread_watch_exits() && pthread_atfork(NULL, NULL, start_child) == 0;
}
