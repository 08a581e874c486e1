/* The calls of sonde/io.h: follows operations while they are open, and records them. */
#include <stdlib.h>

#include "target/recorder/io/device.h"
#include "target/recorder/io/ledger.h"
#include "target/recorder/recorder.h"
#include "target/recorder/sized.h"

_Static_assert((int)SONDE_IO_CACHE_STORE == IO_CACHE_STORE &&
                   (int)SONDE_DEVICE_TERMINAL == IO_DEVICE_TERMINAL &&
                   (int)SONDE_IO_ABANDONED == IO_ABANDONED,
               "the public numbers are those of the trace");

static const sonde_io_options DEFAULTS = {sizeof DEFAULTS, 1024, 16, 120, 1000000000};

/* An id has its slot in the low bits, and above them a serial number, so it is never reused. */
enum {
    SLOT_BITS = 20,
    MOST_SLOTS = 1 << SLOT_BITS
};

struct operation {
    sonde_io_profile profile; /* its id is 0 while the slot is free */
    struct operation *next_free;
    bool is_waiting;
    uint64_t since_ns; /* its start, or while it waits, its submission */
    uint64_t since_ticks;
    uint32_t path;                 /* an id */
    const struct session *session; /* that saw it begin, or NULL */
};

struct sonde_io_monitor {
    pthread_mutex_t lock;
    uint64_t origin_ns;
    int64_t serial;
    size_t slot_count;
    struct operation *slots;
    struct operation *first_free;
    struct ledger ledger;
};

/* Under the lock, so that it never falls. */
static uint64_t now_of(const sonde_io_monitor *monitor)
{
    return clock_ns(CLOCK_MONOTONIC) - monitor->origin_ns;
}

static void free_monitor(sonde_io_monitor *monitor)
{
    ledger_free(&monitor->ledger);
    free(monitor->slots);
    free(monitor);
}

sonde_io_monitor *sonde_io_monitor_new(const sonde_io_options *given)
{
    sonde_io_options options;
    if (!TAKE_SIZED(sonde_io_options, &options, given)) {
        errno = EINVAL;
        return NULL;
    }
    options.most_open = options.most_open ? MIN(options.most_open, MOST_SLOTS) : DEFAULTS.most_open;
    options.slowest_kept = options.slowest_kept ? options.slowest_kept : DEFAULTS.slowest_kept;
    options.intervals = options.intervals ? options.intervals : DEFAULTS.intervals;
    options.interval_ns = options.interval_ns ? options.interval_ns : DEFAULTS.interval_ns;

    sonde_io_monitor *monitor = calloc(1, sizeof *monitor);
    if (!monitor)
        return NULL;
    monitor->slots = calloc(options.most_open, sizeof *monitor->slots);
    if (!ledger_init(&monitor->ledger, &options) || !monitor->slots) {
        free_monitor(monitor);
        return NULL;
    }
    pthread_mutex_init(&monitor->lock, NULL);
    monitor->origin_ns = clock_ns(CLOCK_MONOTONIC);
    monitor->slot_count = options.most_open;
    monitor->first_free = monitor->slots;
    for (size_t i = 1; i < monitor->slot_count; i++)
        monitor->slots[i - 1].next_free = &monitor->slots[i];
    return monitor;
}

/* Adds it to the queue's depth, or with -1 takes it away. */
static void count_open(sonde_io_monitor *monitor, const struct operation *operation, int change)
{
    struct ledger *ledger = &monitor->ledger;
    sonde_io_totals *both[] = {&ledger->all.totals,
                               &ledger->devices[operation->profile.device].totals};
    for (size_t i = 0; i < COUNT_OF(both); i++) {
        both[i]->queue_depth += (uint64_t)change;
        both[i]->waiting += operation->is_waiting ? (uint64_t)change : 0;
    }
}

static void record_end(const struct operation *operation)
{
    const sonde_io_profile *profile = &operation->profile;
    if (!SONDE_RECORDING() || operation->session != recorder_session())
        return;
    uint64_t ticks = MAX(recorder_now(), operation->since_ticks);
    EMIT(IO, io, operation->path, .op = (uint64_t)profile->kind, .via = IO_VIA_MONITOR,
         .device = (uint64_t)profile->device,
         .duration = profile->duration_ns < 0 ? 0 : ticks - operation->since_ticks, .calls = 1,
         .bytes = profile->bytes, .outcome = (uint64_t)profile->outcome,
         .error = (uint32_t)profile->error, .expected = profile->expected_bytes,
         .queued_ns = profile->queued_ns);
}

/* One that was never marked as started ran from its submission, unless it was cancelled there. */
static void end_operation(sonde_io_monitor *monitor, struct operation *operation, int outcome,
                          sonde_io_profile *out)
{
    sonde_io_profile *profile = &operation->profile;
    uint64_t now = now_of(monitor);
    bool has_run =
        outcome != SONDE_IO_ABANDONED && !(outcome == SONDE_IO_CANCELLED && operation->is_waiting);
    bool is_done = outcome == SONDE_IO_DONE;
    profile->outcome = outcome;
    profile->duration_ns = has_run ? (int64_t)(now - operation->since_ns) : UNKNOWN;
    profile->bytes_per_s =
        bytes_per_second((double)profile->bytes, is_done ? now - operation->since_ns : 0);
    profile->is_short = is_done && profile->expected_bytes > 0 &&
                        profile->bytes < (uint64_t)profile->expected_bytes;
    record_end(operation);
    count_open(monitor, operation, -1);
    ledger_add(&monitor->ledger, profile, now);
    if (out)
        *out = *profile;
    profile->id = 0;
    operation->next_free = monitor->first_free;
    monitor->first_free = operation;
}

size_t sonde_io_monitor_free(sonde_io_monitor *monitor)
{
    if (!monitor)
        return 0;
    size_t open = monitor->ledger.all.totals.queue_depth;
    for (size_t i = 0; i < monitor->slot_count; i++) {
        if (monitor->slots[i].profile.id)
            end_operation(monitor, &monitor->slots[i], SONDE_IO_ABANDONED, NULL);
    }
    pthread_mutex_destroy(&monitor->lock);
    free_monitor(monitor);
    return open;
}

static struct operation *take_slot(sonde_io_monitor *monitor)
{
    if (!monitor->first_free) {
        struct operation *oldest = monitor->slots;
        for (size_t i = 1; i < monitor->slot_count; i++)
            oldest =
                monitor->slots[i].profile.id < oldest->profile.id ? &monitor->slots[i] : oldest;
        end_operation(monitor, oldest, SONDE_IO_ABANDONED, NULL);
    }
    struct operation *slot = monitor->first_free;
    monitor->first_free = slot->next_free;
    return slot;
}

static void keep_path(sonde_io_profile *profile, struct text path)
{
    if (path.size >= sizeof profile->path) {
        path = text_after(path, path.size - (sizeof profile->path - 1));
        for (int i = 0; i < 3 && ((unsigned char)path.bytes[0] & 0xC0) == 0x80; i++)
            path = text_after(path, 1);
    }
    memcpy(profile->path, path.bytes, path.size);
}

static struct operation describe(int kind, struct text path, uint64_t expected_bytes)
{
    bool is_file = kind == SONDE_IO_FILE_READ || kind == SONDE_IO_FILE_WRITE;
    bool is_network = kind == SONDE_IO_NETWORK_READ || kind == SONDE_IO_NETWORK_WRITE;
    struct operation operation = {{
        .kind = kind,
        .device = is_file      ? (int32_t)device_of_path(path.bytes)
                  : is_network ? SONDE_DEVICE_NETWORK
                               : SONDE_DEVICE_UNKNOWN,
        .expected_bytes = expected_bytes ? (int64_t)MIN(expected_bytes, INT64_MAX - 1) : UNKNOWN,
        .queued_ns = UNKNOWN,
    }};
    keep_path(&operation.profile, path);
    if (SONDE_RECORDING() && recorder_is_live()) {
        operation.session = recorder_session();
        /* A query, a URL or a cache's key may hold the prompt. */
        operation.path = recorder_path(
            operation.session->omit_content && !is_file ? text_of("(left out)") : path);
        EMIT(IO_START, io_start, operation.path, (uint64_t)kind,
             (uint64_t)operation.profile.device);
    }
    return operation;
}

static void start_clocks(const sonde_io_monitor *monitor, struct operation *operation)
{
    operation->since_ns = now_of(monitor);
    operation->since_ticks = operation->session ? recorder_now() : 0;
}

static int64_t open_operation(sonde_io_monitor *monitor, int kind, const char *path,
                              uint64_t expected_bytes, bool is_waiting)
{
    if (!monitor || kind < SONDE_IO_FILE_READ || kind > SONDE_IO_CACHE_STORE)
        return -EINVAL;
    struct operation described = describe(kind, text_of(path), expected_bytes);
    pthread_mutex_lock(&monitor->lock);
    struct operation *operation = take_slot(monitor);
    int64_t id = ++monitor->serial << SLOT_BITS | (operation - monitor->slots);
    *operation = described;
    operation->profile.id = id;
    operation->is_waiting = is_waiting;
    count_open(monitor, operation, 1);
    start_clocks(monitor, operation);
    pthread_mutex_unlock(&monitor->lock);
    return id;
}

int64_t sonde_io_start(sonde_io_monitor *monitor, int kind, const char *path,
                       uint64_t expected_bytes)
{
    return open_operation(monitor, kind, path, expected_bytes, false);
}

int64_t sonde_io_submit(sonde_io_monitor *monitor, int kind, const char *path,
                        uint64_t expected_bytes)
{
    return open_operation(monitor, kind, path, expected_bytes, true);
}

/* Takes the lock, and keeps it only if it returns 0. */
static int lock_operation(sonde_io_monitor *monitor, int64_t id, struct operation **operation)
{
    if (!monitor)
        return -EINVAL;
    size_t slot = (uint64_t)id % MOST_SLOTS;
    pthread_mutex_lock(&monitor->lock);
    if (id > 0 && slot < monitor->slot_count && monitor->slots[slot].profile.id == id) {
        *operation = &monitor->slots[slot];
        return 0;
    }
    pthread_mutex_unlock(&monitor->lock);
    return -ENOENT;
}

int sonde_io_started(sonde_io_monitor *monitor, int64_t id)
{
    struct operation *operation = NULL;
    int error = lock_operation(monitor, id, &operation);
    if (error)
        return error;
    if (operation->is_waiting) {
        uint64_t submitted_ns = operation->since_ns;
        count_open(monitor, operation, -1);
        operation->is_waiting = false;
        count_open(monitor, operation, 1);
        start_clocks(monitor, operation);
        operation->profile.queued_ns = (int64_t)(operation->since_ns - submitted_ns);
    } else {
        error = -EALREADY;
    }
    pthread_mutex_unlock(&monitor->lock);
    return error;
}

int sonde_io_set_device(sonde_io_monitor *monitor, int64_t id, int device)
{
    struct operation *operation = NULL;
    int error =
        device < 0 || device >= IO_DEVICE_LIMIT ? -EINVAL : lock_operation(monitor, id, &operation);
    if (error)
        return error;
    count_open(monitor, operation, -1);
    operation->profile.device = device;
    count_open(monitor, operation, 1);
    pthread_mutex_unlock(&monitor->lock);
    return 0;
}

static int end(sonde_io_monitor *monitor, int64_t id, int outcome, uint64_t bytes, int failure,
               sonde_io_profile *profile)
{
    struct operation *operation = NULL;
    int error = lock_operation(monitor, id, &operation);
    if (error)
        return error;
    operation->profile.bytes = bytes;
    operation->profile.error = failure;
    end_operation(monitor, operation, outcome, profile);
    pthread_mutex_unlock(&monitor->lock);
    return 0;
}

int sonde_io_finish(sonde_io_monitor *monitor, int64_t id, uint64_t bytes,
                    sonde_io_profile *profile)
{
    return end(monitor, id, SONDE_IO_DONE, bytes, 0, profile);
}

int sonde_io_fail(sonde_io_monitor *monitor, int64_t id, int error, sonde_io_profile *profile)
{
    return end(monitor, id, SONDE_IO_FAILED, 0, error, profile);
}

int sonde_io_cancel(sonde_io_monitor *monitor, int64_t id, sonde_io_profile *profile)
{
    return end(monitor, id, SONDE_IO_CANCELLED, 0, 0, profile);
}

int sonde_io_totals_of(sonde_io_monitor *monitor, int device, sonde_io_totals *totals)
{
    if (!monitor || !totals || device < SONDE_DEVICE_ALL || device >= IO_DEVICE_LIMIT)
        return -EINVAL;
    const struct ledger *ledger = &monitor->ledger;
    pthread_mutex_lock(&monitor->lock);
    *totals = device == SONDE_DEVICE_ALL ? ledger->all.totals : ledger->devices[device].totals;
    pthread_mutex_unlock(&monitor->lock);
    totals->bytes_per_s = bytes_per_second((double)totals->bytes, totals->busy_ns);
    return 0;
}

size_t sonde_io_history(sonde_io_monitor *monitor, sonde_io_interval *intervals, size_t capacity)
{
    if (!monitor || !intervals)
        return 0;
    pthread_mutex_lock(&monitor->lock);
    size_t count = ledger_history(&monitor->ledger, intervals, capacity, now_of(monitor));
    pthread_mutex_unlock(&monitor->lock);
    return count;
}

size_t sonde_io_slowest(sonde_io_monitor *monitor, sonde_io_profile *profiles, size_t capacity)
{
    if (!monitor || !profiles)
        return 0;
    pthread_mutex_lock(&monitor->lock);
    size_t count = MIN(monitor->ledger.slowest_count, capacity);
    memcpy(profiles, monitor->ledger.slowest, count * sizeof *profiles);
    pthread_mutex_unlock(&monitor->lock);
    return count;
}
