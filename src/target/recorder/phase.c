/* The phase timer. A mark only stores the clock; all else waits for the iteration's end. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "core/histogram.h"
#include "target/recorder/recorder.h"
#include "target/recorder/thread.h"

#undef sonde_phase_enabled
#undef sonde_phase_start
#undef sonde_phase_mark
#undef sonde_phase_emit

enum {
    MAX_PHASES = 64, /* the last stands for all further names */
    MAX_MARKS = 64,  /* held before they are added up */
    FIRST_ITERATIONS_PRINTED = 5,
    USUAL_INTERVAL = 100,
    /* The median is worked out afresh this often, and outliers wait for the first. */
    MEDIAN_INTERVAL = 16,
    LINE_SIZE = 2048
};

struct phase_total {
    char *name;
    uint32_t id;
    bool is_in_iteration;
    uint64_t ticks; /* in this iteration */
    uint64_t count;
    uint64_t sum;
    uint64_t max;
    struct histogram histogram;
};

/* A loop makes the same marks again and again, so each expects the name that it had last time. */
struct mark {
    const char *literal; /* only ever compared: its library may be gone */
    struct phase_total *phase;
    uint64_t at;
};

struct sonde_phase_timer {
    const int *is_on; /* first: sonde/phase.h reads it */
    struct clock clock;
    struct mark *next;
    struct mark marks[MAX_MARKS];
    uint64_t since; /* the start of the first mark's phase; 0 before the timer is started */

    bool prints;
    uint64_t interval;
    double outlier_factor;
    uint64_t median;
    struct phase_total whole; /* its name is the label */
    size_t phase_count;
    struct phase_total *phases[MAX_PHASES];
    size_t order_count;
    struct phase_total *order[MAX_PHASES]; /* those of this iteration */
};

sonde_phase_timer *sonde_phase_timer_from_env(const char *variable, const char *label)
{
    static const int always = 1;
    const char *value = variable ? getenv(variable) : NULL;
    struct own_work own_work = own_work_begin();
    sonde_phase_timer *timer = calloc(1, sizeof *timer);
    if (timer && (timer->whole.name = strdup(label ? label : "loop"))) {
        timer->prints = value && strcmp(value, "1") == 0;
        timer->is_on = timer->prints ? &always : &sonde_active;
        timer->clock = SONDE_RECORDING() ? session_clock(recorder_session()) : clock_start();
        timer->next = timer->marks;
        timer->interval = USUAL_INTERVAL;
    } else {
        free(timer);
        timer = NULL;
    }
    own_work_end(own_work);
    return timer;
}

static void free_total(struct phase_total *total)
{
    for (int page = 0; page < BUCKET_PAGES; page++)
        free(total->histogram.pages[page]);
    free(total->name);
}

void sonde_phase_timer_free(sonde_phase_timer *timer)
{
    if (!timer)
        return;
    for (size_t i = 0; i < timer->phase_count; i++) {
        free_total(timer->phases[i]);
        free(timer->phases[i]);
    }
    free_total(&timer->whole);
    free(timer);
}

void sonde_phase_set_interval(sonde_phase_timer *timer, uint64_t interval)
{
    if (timer)
        timer->interval = interval;
}

void sonde_phase_set_outlier(sonde_phase_timer *timer, double factor)
{
    if (timer)
        timer->outlier_factor = factor;
}

bool sonde_phase_enabled(const sonde_phase_timer *timer)
{
    return sonde_phase_on_(timer);
}

/* NULL when out of memory. */
static struct phase_total *phase_named(sonde_phase_timer *timer, const char *name)
{
    for (size_t i = 0; i < timer->phase_count; i++) {
        if (i == MAX_PHASES - 1 || strcmp(timer->phases[i]->name, name) == 0)
            return timer->phases[i];
    }
    int saved_errno = errno;
    struct phase_total *phase = calloc(1, sizeof *phase);
    if (phase && (phase->name = strdup(timer->phase_count < MAX_PHASES - 1 ? name : "(others)"))) {
        timer->phases[timer->phase_count++] = phase;
    } else {
        free(phase);
        phase = NULL;
    }
    errno = saved_errno;
    return phase;
}

static void add_up_marks(sonde_phase_timer *timer)
{
    for (const struct mark *mark = timer->marks; timer->since && mark < timer->next; mark++) {
        struct phase_total *phase = mark->phase;
        if (!phase)
            continue;
        if (!phase->is_in_iteration) {
            phase->is_in_iteration = true;
            phase->ticks = 0;
            timer->order[timer->order_count++] = phase;
        }
        phase->ticks += MAX(mark->at, timer->since) - timer->since;
        timer->since = MAX(mark->at, timer->since);
    }
    timer->next = timer->marks;
}

static void forget_iteration(sonde_phase_timer *timer)
{
    while (timer->order_count > 0)
        timer->order[--timer->order_count]->is_in_iteration = false;
    timer->next = timer->marks;
}

void sonde_phase_start(sonde_phase_timer *timer)
{
    if (!sonde_phase_on_(timer))
        return;
    forget_iteration(timer);
    timer->since = clock_ticks(timer->clock.source);
}

__attribute__((noinline)) static void mark_slowly(sonde_phase_timer *timer, const char *name,
                                                  const char *literal)
{
    uint64_t now = clock_ticks(timer->clock.source);
    if (timer->next == timer->marks + MAX_MARKS)
        add_up_marks(timer);
    struct mark *mark = timer->next++;
    name = name ? name : "";
    if (!mark->phase || strcmp(mark->phase->name, name) != 0)
        mark->phase = phase_named(timer, name);
    mark->literal = timer->clock.source == CLOCK_SOURCE_COUNTER ? literal : NULL;
    mark->at = now;
}

void sonde_phase_mark_literal(sonde_phase_timer *timer, const char *name)
{
    struct mark *mark = timer->next;
    if (UNLIKELY(mark == timer->marks + MAX_MARKS || mark->literal != name || !name)) {
        mark_slowly(timer, name, name);
        return;
    }
    timer->next = mark + 1;
    mark->at = clock_counter();
}

void sonde_phase_mark(sonde_phase_timer *timer, const char *name)
{
    if (sonde_phase_on_(timer))
        mark_slowly(timer, name, NULL);
}

static void count_iteration(struct phase_total *total)
{
    total->count++;
    total->sum += total->ticks;
    total->max = MAX(total->max, total->ticks);
    if (LIKELY(histogram_add(&total->histogram, total->ticks)))
        return;
    int saved_errno = errno;
    total->histogram.pages[bucket_page(total->ticks)] = calloc(1, BUCKET_PAGE_SIZE);
    histogram_add(&total->histogram, total->ticks);
    errno = saved_errno;
}

static uint64_t percentile_of(const struct phase_total *total, unsigned percent)
{
    return histogram_at(&total->histogram, percentile_rank(total->count, percent), total->max);
}

static uint32_t id_of(struct phase_total *total)
{
    return LIKELY(total->id) ? total->id : (total->id = recorder_name(total->name));
}

static void record_iteration(sonde_phase_timer *timer, uint64_t iteration, uint64_t batch_size)
{
    if (recorder_session()->clock != timer->clock.source)
        return; /* SONDE_CLOCK changed after the timer was made */
    for (size_t i = 0; i < timer->order_count; i++)
        recorder_emit_at(timer->since, EVENT_PHASE, id_of(timer->order[i]),
                         &(struct phase_event){timer->order[i]->ticks});
    recorder_emit_at(timer->since, EVENT_ITERATION, id_of(&timer->whole),
                     &(struct iteration_event){iteration, batch_size, timer->order_count});
}

/* In one write, so that the lines of several threads do not mix. Each figure is the difference of
 * two rounded times, so that they add up to the total. */
static void print_iteration(sonde_phase_timer *timer, uint64_t iteration, uint64_t batch_size,
                            bool is_outlier)
{
    enum {
        ENDING_SIZE = 96
    };
    char line[LINE_SIZE + ENDING_SIZE];
    uint64_t tick_length = clock_tick_length(&timer->clock);
    size_t size = (size_t)snprintf(line, LINE_SIZE, "[%s] iter=%" PRIu64 ", m=%" PRIu64 ":",
                                   timer->whole.name, iteration, batch_size);
    uint64_t ticks = 0;
    uint64_t us = 0;
    for (size_t i = 0; i < timer->order_count; i++) {
        uint64_t before = us;
        ticks += timer->order[i]->ticks;
        us = (ticks_to_ns(ticks, tick_length) + 500) / 1000;
        if (size < LINE_SIZE)
            size += (size_t)snprintf(line + size, LINE_SIZE - size, " %s=%" PRIu64 "µs",
                                     timer->order[i]->name, us - before);
    }
    size = MIN(size, (size_t)LINE_SIZE - 1);
    size += (size_t)snprintf(line + size, ENDING_SIZE / 2, " total=%" PRIu64 "µs", us);
    if (is_outlier)
        size += (size_t)snprintf(line + size, ENDING_SIZE / 2, " (outlier: p50=%" PRIu64 "µs)",
                                 ticks_to_ns(timer->median, tick_length) / 1000);
    line[size++] = '\n';

    struct own_work own_work = own_work_begin();
    fwrite(line, 1, size, stderr);
    own_work_end(own_work);
}

void sonde_phase_emit(sonde_phase_timer *timer, uint64_t iteration, uint64_t batch_size)
{
    if (!sonde_phase_on_(timer))
        return;
    add_up_marks(timer);
    if (timer->since == 0)
        return;
    struct phase_total *whole = &timer->whole;
    whole->ticks = 0;
    for (size_t i = 0; i < timer->order_count; i++) {
        count_iteration(timer->order[i]);
        whole->ticks += timer->order[i]->ticks;
    }
    count_iteration(whole);
    if (SONDE_RECORDING())
        record_iteration(timer, iteration, batch_size);

    bool watches = timer->prints && timer->outlier_factor > 0;
    bool is_outlier = watches && timer->median > 0 &&
                      (double)whole->ticks > timer->outlier_factor * (double)timer->median;
    if (timer->prints && (iteration <= FIRST_ITERATIONS_PRINTED || is_outlier ||
                          (timer->interval > 0 && iteration % timer->interval == 0)))
        print_iteration(timer, iteration, batch_size, is_outlier);
    if (watches && whole->count % MEDIAN_INTERVAL == 0)
        timer->median = percentile_of(whole, 50);
    forget_iteration(timer);
}

bool sonde_phase_stats_at(sonde_phase_timer *timer, size_t index, sonde_phase_stats *stats)
{
    if (!timer || !stats || timer->whole.count == 0 || index > timer->phase_count)
        return false;
    const struct phase_total *total =
        index < timer->phase_count ? timer->phases[index] : &timer->whole;
    uint64_t tick_length = clock_tick_length(&timer->clock);
    *stats = (sonde_phase_stats){
        .name = index < timer->phase_count ? total->name : "total",
        .count = total->count,
        .total_ns = ticks_to_ns(total->sum, tick_length),
        .p50_ns = ticks_to_ns(percentile_of(total, 50), tick_length),
        .p99_ns = ticks_to_ns(percentile_of(total, 99), tick_length),
        .max_ns = ticks_to_ns(total->max, tick_length),
    };
    return true;
}
