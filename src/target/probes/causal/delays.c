/* Keeps each thread's shift, and pauses it. It takes no lock. */
#include "target/probes/causal/delays.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/ring/clock.h"
#include "target/recorder/own_work.h"

enum {
    DEEPEST_SPAN = 64,
    SEATS = 256, /* threads in the chosen span at once; more get their credit only at its end */
    TRIALS = 8,  /* so that none is reused while a slow thread still writes to it */

    LEAST_PAUSE_NS = 500,
    /* A sleep overruns by 50 µs or more, so the last of a pause is spent yielding. What it overruns
     * by all the same is lost to noise: as credit, it would grow the delay without end. */
    SLEEP_MARGIN_NS = 200000,
    LONGEST_SLEEP_NS = 10000000, /* the trial may end meanwhile */
};

static const int64_t EMPTY_SEAT = INT64_MIN;

/* A thread in the span has the shift `speedup * (now - start) + its seat`. */
struct trial {
    _Atomic uint64_t number;
    _Atomic uint32_t span;
    _Atomic double speedup;
    _Atomic int64_t start;
    _Atomic int64_t settled; /* the largest shift that a thread has reported */
    _Atomic int64_t running;
    _Atomic uint64_t count;
    _Atomic size_t seats_used;
    _Atomic int64_t seats[SEATS];
};

static struct trial trials[TRIALS];
static _Atomic(struct trial *) current; /* released by trial_begin() */

static THREAD_LOCAL struct {
    bool is_busy;
    bool runs_span; /* at some time in this trial */
    struct trial *trial;
    uint64_t number;
    int64_t shift;
    int64_t since; /* when that was brought up to date */
    _Atomic int64_t *seat;
    size_t depth;
    uint32_t open[DEEPEST_SPAN];
} self;

static int64_t now_ns(void)
{
    return (int64_t)clock_ns(CLOCK_MONOTONIC);
}

static int64_t saved_in(const struct trial *trial, int64_t ns)
{
    return (int64_t)(trial->speedup * (double)ns);
}

static int64_t delay_at(const struct trial *trial, int64_t now)
{
    int64_t best = EMPTY_SEAT;
    for (size_t i = 0; i < trial->seats_used; i++) {
        int64_t seat = trial->seats[i];
        best = MAX(best, seat);
    }
    int64_t settled = trial->settled; /* last: a thread reports before it leaves its seat */
    return best == EMPTY_SEAT ? settled : MAX(settled, best + saved_in(trial, now - trial->start));
}

void trial_begin(uint32_t span, double speedup)
{
    uint64_t number = current ? current->number + 1 : 1;
    struct trial *trial = &trials[number % TRIALS];
    trial->number = number;
    trial->span = span;
    trial->speedup = speedup;
    trial->settled = trial->running = 0;
    trial->count = trial->seats_used = 0;
    for (size_t i = 0; i < SEATS; i++)
        trial->seats[i] = EMPTY_SEAT;
    trial->start = now_ns();
    current = trial;
}

struct trial_totals trial_totals(void)
{
    const struct trial *trial = current;
    int64_t now = now_ns();
    return trial ? (struct trial_totals){now, delay_at(trial, now), trial->running, trial->count}
                 : (struct trial_totals){now};
}

static bool is_in_span(void)
{
    for (size_t i = 0; self.trial && i < MIN(self.depth, (size_t)DEEPEST_SPAN); i++) {
        if (self.open[i] == self.trial->span && self.open[i])
            return true;
    }
    return false;
}

/* From here the thread runs, and in the span its shift grows in plain view. */
static void take_seat(void)
{
    struct trial *trial = self.trial;
    if (!is_in_span())
        return;
    self.runs_span = true;
    int64_t mine = self.shift - saved_in(trial, self.since - trial->start);
    for (size_t i = 0; i < SEATS && !self.seat; i++) {
        if (!atomic_compare_exchange_strong(&trial->seats[i], &(int64_t){EMPTY_SEAT}, mine))
            continue;
        self.seat = &trial->seats[i];
        for (size_t used = trial->seats_used;
             used <= i && !atomic_compare_exchange_weak(&trial->seats_used, &used, i + 1);)
            ;
    }
}

/* A thread that is new to a trial owes it nothing. Returns false then, and while there is none. */
static bool is_same_trial(int64_t now)
{
    struct trial *trial = current;
    if (!trial || trial->number == self.number)
        return trial != NULL;
    self.trial = trial;
    self.number = trial->number;
    self.shift = delay_at(trial, now);
    self.since = now;
    self.seat = NULL;
    self.runs_span = false;
    return false;
}

/* Accounts for the time that the thread has run since it last stopped. */
static void stop_running(int64_t now)
{
    if (!is_same_trial(now))
        return;
    struct trial *trial = self.trial;
    if (self.runs_span)
        trial->running += now - self.since;
    if (is_in_span()) {
        self.shift += saved_in(trial, now - self.since);
        for (int64_t settled = trial->settled;
             settled < self.shift &&
             !atomic_compare_exchange_weak(&trial->settled, &settled, self.shift);)
            ;
    }
    if (self.seat)
        *self.seat = EMPTY_SEAT;
    self.seat = NULL;
    self.since = now;
}

/* The thread has stood still since it stopped. That pays for its debt, and no more. */
static int64_t debt_after_standing(int64_t now)
{
    if (!is_same_trial(now))
        return 0;
    int64_t delay = delay_at(self.trial, now);
    self.shift = MAX(self.shift, MIN(delay, self.shift + now - self.since));
    self.since = now;
    return delay - self.shift;
}

void delays_catch_up(void)
{
    if (!current)
        return;
    int64_t now = now_ns();
    stop_running(now);
    for (int64_t debt = 0; (debt = debt_after_standing(now)) > LEAST_PAUSE_NS; now = now_ns()) {
        int saved_errno = errno;
        /* A bare call, since nanosleep() is a cancellation point. */
        if (debt > SLEEP_MARGIN_NS)
            syscall(SYS_nanosleep,
                    &(struct timespec){0, MIN(debt - SLEEP_MARGIN_NS, LONGEST_SLEEP_NS)}, NULL);
        else
            sched_yield();
        errno = saved_errno;
    }
}

bool delays_enter(void)
{
    if (self.is_busy || recorder_own_work)
        return false;
    self.is_busy = true;
    atomic_signal_fence(memory_order_seq_cst);
    return true;
}

static void leave_stopped(void)
{
    atomic_signal_fence(memory_order_seq_cst);
    self.is_busy = false;
}

void delays_leave(void)
{
    take_seat();
    leave_stopped();
}

void delays_open_span(uint32_t span)
{
    if (self.depth < DEEPEST_SPAN)
        self.open[self.depth] = span;
    self.depth++;
}

uint32_t delays_close_span(void)
{
    if (self.depth == 0 || --self.depth >= DEEPEST_SPAN)
        return 0;
    uint32_t span = self.open[self.depth];
    if (self.trial && span == self.trial->span)
        self.trial->count++;
    return span;
}

void before_waking(void)
{
    if (current && delays_enter()) {
        delays_catch_up();
        delays_leave();
    }
}

void before_waiting(void)
{
    if (current && delays_enter()) {
        delays_catch_up();
        leave_stopped();
    }
}

void after_waiting(bool was_woken)
{
    if (!current || !delays_enter())
        return;
    int64_t now = now_ns();
    if (was_woken)
        debt_after_standing(now);
    else if (is_same_trial(now))
        self.since = now; /* a wait that timed out was a sleep, and the pause is still owed */
    delays_leave();
}
