/* The driver calls InitializeInjection() as it starts. CUPTI then shows calls as they are made, and
 * hands over the device's records in buffers. */
#include <signal.h>

#include "target/probes/cuda/cuda.h"

/* What a crash can lose. Without a flush, CUPTI keeps a buffer until it is full. */
static const struct timespec FLUSH_PERIOD = {.tv_nsec = 100000000};

sonde_runtime *cuda_runtime;

static pthread_mutex_t flushing = PTHREAD_MUTEX_INITIALIZER;
static bool has_finished;

static bool flush(bool is_last)
{
    pthread_mutex_lock(&flushing);
    bool goes_on = !has_finished;
    /* A forced flush also gives up on what has not ended, so it is kept for the exit. */
    if (goes_on)
        cupti.flush(is_last ? FLUSH_FORCED : 0);
    has_finished |= is_last;
    pthread_mutex_unlock(&flushing);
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

static void refuse(const char *call, int error)
{
    const char *name = "an unknown error";
    cupti.get_result_string(error, &name);
    if (error == ERROR_SUBSCRIBED || error == ERROR_TOO_MANY)
        gpu_refuse("CUDA", "Run without the other profiler. The CPU's side is recorded as usual.",
                   "CUPTI serves one tool at a time, and already has one.");
    else
        gpu_refuse("CUDA",
                   "The driver must be as new as CUPTI. SONDE_CUPTI chooses another libcupti.so.",
                   "%s gave %s.", call, name);
}

static int enable_records(void)
{
    static const uint32_t kinds[] = {RECORD_KERNEL, RECORD_DEVICE,    RECORD_COPY,
                                     RECORD_FILL,   RECORD_PEER_COPY, RECORD_SYNC};
    int error = cupti.register_clock(sonde_device_now); /* before any kind is enabled */
    error = error ? error : cupti.register_buffers(provide_buffer, take_buffer);
    for (size_t i = 0; !error && i < COUNT_OF(kinds); i++)
        error = cupti.enable(kinds[i]);
    return error;
}

static void attach(void)
{
    OWN_WORK();
    uint32_t version = SONDE_RECORDING() ? cupti_load() : 0;
    if (!version)
        return;
    void *subscriber = NULL;
    int error = cupti.subscribe(&subscriber, observe_call, NULL);
    if (error) {
        refuse("cuptiSubscribe", error);
        return;
    }
    char revision[16];
    snprintf(revision, sizeof revision, "%u", version);
    cuda_runtime = sonde_runtime_new(&(sonde_runtime_info){
        sizeof(sonde_runtime_info), "CUDA", "CUPTI", revision, SONDE_FIDELITY_HARDWARE_CONFORMANT});
    error = enable_records();
    if (error) {
        cupti.unsubscribe(subscriber);
        refuse("enabling its records", error);
        return;
    }
    sonde_device_runtime_init(cuda_runtime, 1);
    choose_calls(subscriber);
    gpu_at_exit(finish);
    start_flushing();
}

ENTRY_POINT int InitializeInjection(void);

int InitializeInjection(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, attach);
    return 1;
}
