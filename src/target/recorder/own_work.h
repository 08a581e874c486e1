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
struct interlude {
    int saved_errno;
    int cancel_state;
};

static inline struct interlude interlude_begin(void)
{
    struct interlude interlude = {.saved_errno = errno};
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &interlude.cancel_state);
    recorder_own_work++;
    return interlude;
}

static inline void interlude_end(struct interlude interlude)
{
    recorder_own_work--;
    pthread_setcancelstate(interlude.cancel_state, NULL);
    errno = interlude.saved_errno;
}

static inline void interlude_end_scope(const struct interlude *interlude)
{
    interlude_end(*interlude);
}

/* Writes to standard error, in an interlude. */
#define recorder_complain(...)               \
    do {                                     \
        INTERLUDE();                         \
        dprintf(STDERR_FILENO, __VA_ARGS__); \
    } while (0)

/* One that ends with the scope. */
#define INTERLUDE()                                                                           \
    __attribute__((cleanup(interlude_end_scope), unused)) const struct interlude interlude_ = \
        interlude_begin()

#endif
