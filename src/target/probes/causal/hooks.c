/* The calls in which threads wait for each other, or wake each other. */
#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <sys/syscall.h>

#include "target/probes/causal/delays.h"
#include "target/probes/libc/libc_hook.h"

/* The condition variables of today. Only x86-64 has older ones too. */
#ifdef __x86_64__
#define NEW_CONDITIONS "GLIBC_2.3.2"
#else
#define NEW_CONDITIONS NULL
#endif

#define WAKES(version, function, parameters, arguments)       \
    VERSIONED_HOOK(version, int, function, UNWRAP parameters) \
    {                                                         \
        before_waking();                                      \
        return NEXT(function) arguments;                      \
    }

/* Some give the error, and some put it in errno. */
#define WAITS(version, function, parameters, arguments)                                \
    VERSIONED_HOOK(version, int, function, UNWRAP parameters)                          \
    {                                                                                  \
        before_waiting();                                                              \
        int outcome = NEXT(function) arguments;                                        \
        after_waiting(outcome != ETIMEDOUT && !(outcome == -1 && errno == ETIMEDOUT)); \
        return outcome;                                                                \
    }

typedef const struct timespec *deadline;

/* clang-format off */
WAITS(NULL, pthread_mutex_lock, (pthread_mutex_t *lock), (lock))
WAITS(NULL, pthread_mutex_timedlock, (pthread_mutex_t *lock, deadline end), (lock, end))
WAITS(NULL, pthread_mutex_clocklock, (pthread_mutex_t *lock, clockid_t clock, deadline end),
      (lock, clock, end))
WAKES(NULL, pthread_mutex_trylock, (pthread_mutex_t *lock), (lock))
WAKES(NULL, pthread_mutex_unlock, (pthread_mutex_t *lock), (lock))
WAITS(NULL, pthread_rwlock_rdlock, (pthread_rwlock_t *lock), (lock))
WAITS(NULL, pthread_rwlock_wrlock, (pthread_rwlock_t *lock), (lock))
WAKES(NULL, pthread_rwlock_unlock, (pthread_rwlock_t *lock), (lock))
WAITS(NULL, pthread_spin_lock, (pthread_spinlock_t *lock), (lock))
WAKES(NULL, pthread_spin_unlock, (pthread_spinlock_t *lock), (lock))
WAITS(NEW_CONDITIONS, pthread_cond_wait, (pthread_cond_t *condition, pthread_mutex_t *lock),
      (condition, lock))
WAITS(NEW_CONDITIONS, pthread_cond_timedwait,
      (pthread_cond_t *condition, pthread_mutex_t *lock, deadline end), (condition, lock, end))
WAITS(NULL, pthread_cond_clockwait,
      (pthread_cond_t *condition, pthread_mutex_t *lock, clockid_t clock, deadline end),
      (condition, lock, clock, end))
WAKES(NEW_CONDITIONS, pthread_cond_signal, (pthread_cond_t *condition), (condition))
WAKES(NEW_CONDITIONS, pthread_cond_broadcast, (pthread_cond_t *condition), (condition))
WAITS(NULL, pthread_barrier_wait, (pthread_barrier_t *barrier), (barrier))
WAITS(NULL, pthread_join, (pthread_t thread, void **outcome_of_it), (thread, outcome_of_it))
WAITS(NULL, sem_wait, (sem_t *semaphore), (semaphore))
WAITS(NULL, sem_timedwait, (sem_t *semaphore, deadline end), (semaphore, end))
WAITS(NULL, sem_clockwait, (sem_t *semaphore, clockid_t clock, deadline end),
      (semaphore, clock, end))
WAKES(NULL, sem_post, (sem_t *semaphore), (semaphore))
/* clang-format on */

/* Rust's locks and C++'s atomic waits come this way. Both ABIs pass variable arguments of this kind
 * as they do fixed ones. */
LIBC_HOOK(long, syscall, long number, long a, long operation, long c, long d, long e, long f)
{
    long command = number == SYS_futex ? (int)operation & FUTEX_CMD_MASK : -1;
    bool waits = command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET;
    if (waits)
        before_waiting();
    else if (command >= 0)
        before_waking();
    long outcome = NEXT(syscall)(number, a, operation, c, d, e, f);
    if (waits)
        after_waiting(outcome == 0 || errno != ETIMEDOUT);
    return outcome;
}

struct start {
    void *(*routine)(void *);
    void *argument;
};

/* Even a thread without spans or locks must pay before it is joined. */
static void *run_thread(void *context)
{
    struct start start = *(struct start *)context;
    free(context);
    after_waiting(true);
    void *outcome = start.routine(start.argument);
    before_waiting();
    return outcome;
}

LIBC_HOOK(int, pthread_create, pthread_t *thread, const pthread_attr_t *attributes,
          void *(*routine)(void *), void *argument)
{
    struct start *start = malloc(sizeof *start);
    if (!start)
        return EAGAIN;
    *start = (struct start){routine, argument};
    before_waking();
    int error = NEXT(pthread_create)(thread, attributes, run_thread, start);
    if (error)
        free(start);
    return error;
}

LIBC_HOOK(void, pthread_exit, void *outcome)
{
    before_waiting();
    NEXT(pthread_exit)(outcome);
}
