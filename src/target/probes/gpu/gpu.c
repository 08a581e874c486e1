/* The lock, the numbers and the notices of a GPU probe. */
#include "target/probes/gpu/gpu.h"

#include <search.h>
#include <stdarg.h>
#include <stdatomic.h>

#include "target/recorder/device/packet.h"

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static void (*finisher)(void);
static pid_t finishing_process;

struct own_work gpu_lock(void)
{
    struct own_work own_work = own_work_begin();
    pthread_mutex_lock(&lock);
    return own_work;
}

void gpu_unlock(const struct own_work *own_work)
{
    pthread_mutex_unlock(&lock);
    own_work_end(*own_work);
}

static void start_child(void)
{
    lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP; /* NOLINT: nobody holds it */
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, start_child);
}

void gpu_refuse(const char *runtime, const char *hint, const char *why, ...)
{
    char message[512];
    size_t used =
        (size_t)snprintf(message, sizeof message, "--gpu could not attach to %s: ", runtime);
    va_list arguments;
    va_start(arguments, why);
    vsnprintf(message + used, sizeof message - used, why, arguments);
    va_end(arguments);
    recorder_notice("gpu-not-attached", true, message, hint);
}

static void finish_once(void)
{
    if (getpid() == finishing_process)
        finisher();
}

void gpu_at_exit(void (*finish)(void))
{
    LOCKED();
    finisher = finish;
    finishing_process = getpid();
    atexit(finish_once);
}

uint64_t gpu_correlations(size_t count)
{
    static _Atomic uint64_t next = 1;
    return atomic_fetch_add(&next, count);
}

static int compare_texts(const void *a, const void *b)
{
    return strcmp(a, b);
}

const char *gpu_keep(const char *text)
{
    static void *kept;
    LOCKED();
    text = text ? text : "";
    char **found = tfind(text, &kept, compare_texts);
    char *copy = found ? NULL : strdup(text);
    if (copy && !(found = tsearch(copy, &kept, compare_texts)))
        free(copy);
    return found ? *found : NULL;
}

uint64_t gpu_next_queue(void)
{
    static _Atomic uint64_t last;
    return ++last;
}

void gpu_waited(sonde_runtime *runtime, const char *api, uint64_t since_ns)
{
    sonde_device_executed(runtime, &(sonde_device_work){.size = sizeof(sonde_device_work),
                                                        .kind = SONDE_WORK_SYNCHRONISATION,
                                                        .name = api,
                                                        .start_ns = since_ns,
                                                        .end_ns = sonde_device_now()});
}

void gpu_rejected(sonde_runtime *runtime, const sonde_device_work *work, const char *api,
                  const char *error)
{
    char detail[512];
    snprintf(detail, sizeof detail, "%s gave %s for %s", api, error,
             work->name ? work->name : "its kernel");
    sonde_device_dispatch_rejected(runtime, work->queue, work->correlation, PACKET_KERNEL_DISPATCH,
                                   detail, "the runtime's own checks");
}
