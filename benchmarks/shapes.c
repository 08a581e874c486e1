/* Threaded programs of known shapes, for causal profiles.
 *
 *     shapes SHAPE SECONDS [SPAN PERCENT]
 *
 * It prints the nanoseconds for each unit of work. With SPAN, that really takes PERCENT less time.
 */
#include <linux/futex.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include <sonde/sonde.h>

enum {
    QUEUE_DEPTH = 4
};

static const char *faster_span = "";
static double faster_by;
static double deadline;
static atomic_bool is_over;
static _Atomic uint64_t units;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

/* By the clock, so that it takes as long on any machine. */
static void work(const char *name, double ms)
{
    sonde_begin(name, NULL, 0);
    double end = now() + ms / 1e3 * (strcmp(name, faster_span) == 0 ? 1 - faster_by : 1);
    while (now() < end)
        ;
    sonde_end();
}

static void finish_unit(void)
{
    SONDE_PROGRESS("unit");
    units++;
    if (now() > deadline)
        is_over = true;
}

static void *serial(void *unused)
{
    while (!is_over) {
        work("parse", 0.6);
        work("compute", 1.4);
        finish_unit();
    }
    return NULL;
}

static void *background(void *unused)
{
    while (!is_over)
        work("background", 1.1);
    return NULL;
}

/* A pipeline */

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static int queued;

static void change_queue(int change)
{
    pthread_mutex_lock(&lock);
    while (!is_over && (queued + change < 0 || queued + change > QUEUE_DEPTH))
        pthread_cond_wait(&changed, &lock);
    queued += change;
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
}

static void *producer(void *unused)
{
    while (!is_over) {
        work("produce", 2);
        change_queue(1);
    }
    return NULL;
}

static void *consumer(void *unused)
{
    for (change_queue(-1); !is_over; change_queue(-1)) {
        work("consume", 1.4);
        finish_unit();
    }
    return NULL;
}

/* Bound by a lock */

static void *contender(void *unused)
{
    while (!is_over) {
        work("outside", 1.2);
        pthread_mutex_lock(&lock);
        work("critical", 2);
        pthread_mutex_unlock(&lock);
        finish_unit();
    }
    return NULL;
}

/* An unbalanced fork and join, with several ways to meet */

static pthread_barrier_t barrier;
static _Atomic uint32_t arrivals;
static void (*meet)(void);

static void at_barrier(void)
{
    pthread_barrier_wait(&barrier);
}

static void by_spinning(void)
{
    uint32_t before = arrivals++;
    while (before % 2 == 0 && arrivals == before + 1)
        ;
}

static void on_futex(void)
{
    uint32_t before = arrivals++;
    if (before % 2)
        syscall(SYS_futex, &arrivals, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
    while (before % 2 == 0 && arrivals == before + 1)
        syscall(SYS_futex, &arrivals, FUTEX_WAIT_PRIVATE, before + 1, NULL, NULL, 0);
}

static atomic_bool is_dismissed;

static void *leader(void *unused)
{
    while (!is_over) {
        work("setup", 0.8);
        meet();
        work("light", 1.2);
        meet();
        finish_unit();
    }
    is_dismissed = true;
    meet();
    return NULL;
}

static void *follower(void *unused)
{
    for (meet(); !is_dismissed; meet()) {
        work("heavy", 2);
        meet();
    }
    return NULL;
}

static void *heavy_once(void *unused)
{
    work("heavy", 2);
    return NULL;
}

static void *spawner(void *unused)
{
    while (!is_over) {
        work("setup", 0.8);
        pthread_t thread;
        pthread_create(&thread, NULL, heavy_once, NULL);
        work("light", 1.2);
        pthread_join(thread, NULL);
        finish_unit();
    }
    return NULL;
}

static const struct shape {
    const char *name;
    void *(*first)(void *);
    void *(*second)(void *); /* or NULL */
    void (*meet)(void);
} shapes[] = {
    {"serial", serial},
    {"background", serial, background},
    {"pipeline", consumer, producer},
    {"lock", contender, contender},
    {"fork-join", leader, follower, at_barrier},
    {"futex", leader, follower, on_futex},
    {"spin", leader, follower, by_spinning},
    {"spawn", spawner},
};

int main(int argc, char **argv)
{
    const struct shape *shape = NULL;
    for (size_t i = 0; argc > 2 && i < sizeof shapes / sizeof *shapes; i++)
        shape = strcmp(shapes[i].name, argv[1]) == 0 ? &shapes[i] : shape;
    if (!shape)
        return 64;
    faster_span = argc > 4 ? argv[3] : "";
    faster_by = argc > 4 ? strtod(argv[4], NULL) / 100 : 0;
    meet = shape->meet;
    pthread_barrier_init(&barrier, NULL, 2);

    double start = now();
    deadline = start + strtod(argv[2], NULL);
    pthread_t thread = 0;
    if (shape->second)
        pthread_create(&thread, NULL, shape->second, NULL);
    shape->first(NULL);
    printf("%.0f\n", (now() - start) * 1e9 / (double)units);
    if (shape->second)
        pthread_join(thread, NULL);
    return 0;
}
