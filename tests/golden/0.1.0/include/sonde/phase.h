/* Times the phases of a hot loop. See docs/c-api.md.
 *
 *     sonde_phase_start(timer);
 *     take_lock();
 *     sonde_phase_mark(timer, "lock");
 *     decode();
 *     sonde_phase_mark(timer, "decode");
 *     sonde_phase_emit(timer, iteration, batch_size);
 *
 * A timer is used by one thread at a time. It is on while it prints or anything records. */
#ifndef SONDE_PHASE_H
#define SONDE_PHASE_H

#include <sonde/base.h>

typedef struct sonde_phase_timer sonde_phase_timer;

/* Over all iterations so far. The percentiles are good to 0.4%. */
typedef struct sonde_phase_stats {
    const char *name; /* lasts as long as the timer */
    uint64_t count;
    uint64_t total_ns;
    uint64_t p50_ns;
    uint64_t p99_ns;
    uint64_t max_ns;
    uint64_t reserved[4];
} sonde_phase_stats;

SONDE_DECLARATIONS_BEGIN

/* A timer that prints if the environment variable is "1". NULL, when out of memory, is a timer that
 * is always off. */
SONDE_API sonde_phase_timer *sonde_phase_timer_from_env(const char *variable, const char *label)
    SONDE_OR(NULL);
SONDE_API void sonde_phase_timer_free(sonde_phase_timer *timer) SONDE_OR();

/* It prints iterations up to 5, and then every 100th, or every `interval`th; 0 for none. */
SONDE_API void sonde_phase_set_interval(sonde_phase_timer *timer, uint64_t interval) SONDE_OR();

/* Also prints an iteration that takes more than `factor` times the median; 0 for never. */
SONDE_API void sonde_phase_set_outlier(sonde_phase_timer *timer, double factor) SONDE_OR();

SONDE_API bool sonde_phase_enabled(const sonde_phase_timer *timer) SONDE_OR(false);
SONDE_API void sonde_phase_start(sonde_phase_timer *timer) SONDE_OR();

/* Ends the phase that began at the last mark, and names it. The name is copied. */
SONDE_API void sonde_phase_mark(sonde_phase_timer *timer, const char *name) SONDE_OR();
SONDE_API void sonde_phase_emit(sonde_phase_timer *timer, uint64_t iteration, uint64_t batch_size)
    SONDE_OR();

/* Of the phases in the order that they first came, and then of "total". False past those. */
SONDE_API bool sonde_phase_stats_at(sonde_phase_timer *timer, size_t index,
                                    sonde_phase_stats *stats) SONDE_OR(false);

/* The rest of this file makes a timer that is off cost a test, and a literal name no comparison. */

SONDE_API void sonde_phase_mark_literal(sonde_phase_timer *timer, const char *name) SONDE_OR();

SONDE_DECLARATIONS_END

#ifndef SONDE_DISABLE
/* A timer begins with the address of its switch. */
static inline bool sonde_phase_on_(const sonde_phase_timer *timer)
{
    return timer && __atomic_load_n(*(const int *const *)(const void *)timer, __ATOMIC_RELAXED);
}

#define SONDE_PHASE_CALL_(function, timer, arguments) \
    __extension__({                                   \
        sonde_phase_timer *sonde_timer_ = (timer);    \
        if (sonde_phase_on_(sonde_timer_))            \
            (function) arguments;                     \
    })

#define sonde_phase_enabled(timer) sonde_phase_on_(timer)
#define sonde_phase_start(timer) SONDE_PHASE_CALL_(sonde_phase_start, timer, (sonde_timer_))
#define sonde_phase_emit(timer, iteration, batch_size) \
    SONDE_PHASE_CALL_(sonde_phase_emit, timer, (sonde_timer_, (iteration), (batch_size)))
#define sonde_phase_mark(timer, name)                                                           \
    SONDE_PHASE_CALL_(__builtin_constant_p(name) ? sonde_phase_mark_literal : sonde_phase_mark, \
                      timer, (sonde_timer_, (name)))
#endif

#endif
