/* Opens a pair of counters for each thread that asks, and attributes them to layers. */
#include "target/recorder/system/counters.h"

#include <stdatomic.h>

#include "core/perf_counters.h"
#include "target/recorder/recorder.h"

static THREAD_LOCAL struct {
    bool is_open;
    bool is_in_layer;
    struct perf_counters files;
    int64_t layer;
    struct cache_counts at_start;
} own;

static atomic_bool are_missing;
static pthread_key_t exit_key;
static bool can_clean_up;

/* Also in a forked child, where they would go on counting the parent. */
static void close_counters(void *unused)
{
    if (own.is_open)
        perf_counters_close(own.files);
    own.is_open = own.is_in_layer = false;
}

static void start_child(void)
{
    close_counters(NULL);
}

__attribute__((constructor)) static void prepare_clean_up(void)
{
    can_clean_up = pthread_key_create(&exit_key, close_counters) == 0 &&
                   pthread_atfork(NULL, NULL, start_child) == 0;
}

static bool open_counters(void)
{
    int error = can_clean_up ? perf_counters_open(&own.files) : EAGAIN;
    own.is_open = !error;
    if (own.is_open)
        pthread_setspecific(exit_key, &own);
    else if (!atomic_exchange(&are_missing, true) && recorder_session()->counters)
        recorder_notice("no-counters", false, "Cache hits were not counted.",
                        perf_counters_problem(error));
    return own.is_open;
}

bool counters_read(struct cache_counts *counts)
{
    if (!own.is_open && are_missing)
        return false;
    OWN_WORK();
    uint64_t group[3]; /* how many, and then each */
    if (!(own.is_open || open_counters()) ||
        read(own.files.references, group, sizeof group) != sizeof group)
        return false;
    *counts = (struct cache_counts){group[1], group[2]};
    return true;
}

void recorder_count_layer(int64_t layer)
{
    struct cache_counts now;
    if (!recorder_session()->counters || layer == (own.is_in_layer ? own.layer : NOT_IN_LAYER) ||
        !counters_read(&now))
        return;
    if (own.is_in_layer)
        EMIT(CACHE, cache, 0, own.layer, now.references - own.at_start.references,
             now.misses - own.at_start.misses);
    own.is_in_layer = layer != NOT_IN_LAYER;
    own.layer = layer;
    own.at_start = now;
}
