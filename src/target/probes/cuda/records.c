/* Keeps CUPTI's records of the device coming, and lends them to a profiler that asks for them.
 *
 * CUPTI has one pair of callbacks for its buffers, and one clock. Newer versions of Kineto, which
 * is PyTorch's profiler, replace those without asking whether CUPTI is in use. Each tool would then
 * be handed buffers of the other's. So Sonde takes its own back first, and returns once the other
 * has turned kernels off. The probe is preloaded for these hooks alone. */
#include <signal.h>
#include <stdatomic.h>

#include "target/probes/cuda/cuda.h"
#include "target/probes/interpose/hook.h"

/* What a crash can lose. Without a flush, CUPTI keeps a buffer until it is full. */
static const struct timespec FLUSH_PERIOD = {.tv_nsec = 100000000};

static const uint32_t kinds[] = {RECORD_KERNEL, RECORD_DEVICE,    RECORD_COPY,
                                 RECORD_FILL,   RECORD_PEER_COPY, RECORD_SYNC};

/* It guards the next four. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pid_t started_in;
static bool has_finished;
static bool other_is_done;
static clock_reader *other_clock;

atomic_bool records_are_lent;

static int take_over(void)
{
    int error = cupti.register_clock(sonde_device_now); /* before any kind is enabled */
    error = error ? error : cupti.register_buffers(provide_buffer, take_buffer);
    for (size_t i = 0; !error && i < COUNT_OF(kinds); i++)
        error = cupti.enable(kinds[i]);
    return error;
}

static void tell_of_lending(void)
{
    static bool has_told;
    if (!has_told)
        recorder_notice("kernels-missing", true,
                        "Another profiler, such as torch.profiler, took CUPTI's records over. The "
                        "kernels that ran meanwhile are in its trace, and not in Sonde's.",
                        "Record without the other profiler to have all of them.");
    has_told = true;
}

static bool is_running(void)
{
    return started_in == getpid() && !has_finished;
}

/* `clock` is NULL unless the other tool is about to set it. */
static void lend(clock_reader *clock)
{
    if (recorder_own_work)
        return;
    OWN_WORK();
    pthread_mutex_lock(&lock);
    other_is_done = false;
    if (!atomic_exchange(&records_are_lent, true) && is_running()) {
        for (size_t i = 0; i < COUNT_OF(kinds); i++)
            cupti.disable(kinds[i]);
        cupti.flush(FLUSH_FORCED);
        if (other_clock)
            cupti.register_clock(other_clock);
        tell_of_lending();
    }
    other_clock = clock ? clock : other_clock;
    pthread_mutex_unlock(&lock);
}

HOOK(cuptiActivityRegisterTimestampCallback, clock_reader *clock)
{
    lend(clock);
}

HOOK(cuptiActivityRegisterCallbacks)
{
    lend(NULL);
}

HOOK(cuptiActivityDisable, uint32_t kind)
{
    if (recorder_own_work)
        return;
    forward_call(call);
    pthread_mutex_lock(&lock);
    other_is_done |= kind == RECORD_KERNEL;
    pthread_mutex_unlock(&lock);
}

/* A forced flush also gives up on what has not ended. So it is kept for the exit, and for when the
 * buffers change hands. */
static bool flush(bool is_last)
{
    static unsigned periods_done; /* the other may still be turning other kinds off in the first */
    pthread_mutex_lock(&lock);
    bool goes_on = !has_finished;
    periods_done = other_is_done ? periods_done + 1 : 0;
    if (goes_on && !records_are_lent) {
        cupti.flush(is_last ? FLUSH_FORCED : 0);
    } else if (goes_on && !is_last && periods_done > 1) {
        cupti.flush(FLUSH_FORCED);
        records_are_lent = take_over() != 0;
        other_is_done = false;
    }
    has_finished |= is_last;
    pthread_mutex_unlock(&lock);
    return goes_on;
}

static void *keep_flushing(void *unused)
{
    OWN_WORK();
    pthread_setname_np(pthread_self(), "sonde-cuda");
    do
        nanosleep(&FLUSH_PERIOD, NULL);
    while (flush(false));
    return NULL;
}

static void start_flushing(void)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    if (pthread_create(&thread, NULL, keep_flushing, NULL) == 0)
        pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static void finish(void)
{
    OWN_WORK();
    flush(true);
}

int records_start(void)
{
    pthread_mutex_lock(&lock);
    if (records_are_lent)
        tell_of_lending();
    int error = records_are_lent ? 0 : take_over();
    started_in = error ? 0 : getpid();
    pthread_mutex_unlock(&lock);
    if (!error) {
        gpu_at_exit(finish);
        start_flushing();
    }
    return error;
}

static void start_child(void)
{
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER; /* NOLINT: nobody holds it */
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, start_child);
}
