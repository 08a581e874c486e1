/* Sets Sonde's own work inside the program apart from the program's. */
#ifndef TARGET_RECORDER_OWN_WORK_H
#define TARGET_RECORDER_OWN_WORK_H

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include <sonde/base.h>

#include "core/common.h"

/* Above 0, this thread's I/O and allocations are Sonde's. */
SONDE_API THREAD_LOCAL unsigned recorder_own_work;

/* Brackets system calls, so that the program sees neither an errno nor a cancellation from them,
 * and the probes do not take them for the program's. */
struct own_work {
    int saved_errno;
    int cancel_state;
};

static inline struct own_work own_work_begin(void)
{
    struct own_work own_work = {.saved_errno = errno};
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &own_work.cancel_state);
    recorder_own_work++;
    return own_work;
}

static inline void own_work_end(struct own_work own_work)
{
    recorder_own_work--;
    pthread_setcancelstate(own_work.cancel_state, NULL);
    errno = own_work.saved_errno;
}

static inline void own_work_end_scope(const struct own_work *own_work)
{
    own_work_end(*own_work);
}

/* Writes to standard error, as Sonde's own work. */
#define recorder_complain(...)               \
    do {                                     \
        OWN_WORK();                          \
        dprintf(STDERR_FILENO, __VA_ARGS__); \
    } while (0)

/* One that ends with the scope. */
#define OWN_WORK()                                                                         \
    __attribute__((cleanup(own_work_end_scope), unused)) const struct own_work own_work_ = \
        own_work_begin()

#endif
