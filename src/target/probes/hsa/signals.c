/* Records signals, and waits for them. */
#include "target/probes/hsa/hsa.h"

struct signal {
    struct entry head;
    struct interval copy_time; /* which the runtime noted on the probe's signal, not on this one */
};

static struct table signals;
static bool has_all;

bool is_signal(uint64_t handle, void *unused)
{
    LOCKED();
    return table_find(&signals, handle) != NULL;
}

bool may_be_signal(uint64_t handle, void *unused)
{
    return !has_all || is_signal(handle, NULL);
}

void keep_copy_time(uint64_t handle, struct interval time)
{
    LOCKED();
    struct signal *signal = table_find(&signals, handle);
    if (signal)
        signal->copy_time = time;
}

static status copy_time(uint64_t handle, struct interval *time)
{
    LOCKED();
    const struct signal *signal = table_find(&signals, handle);
    if (!signal || !time || signal->copy_time.end == 0)
        return hsa.copy_time(handle, time);
    *time = signal->copy_time;
    return 0;
}

static status record_signal(status error, const uint64_t *handle)
{
    if (error)
        return error;
    LOCKED();
    table_get(&signals, *handle, sizeof(struct signal));
    sonde_device_signal_create(hsa_runtime, *handle, hsa.signal_load(*handle));
    return 0;
}

static status signal_create(int64_t value, uint32_t count, const uint64_t *consumers,
                            uint64_t *signal)
{
    return record_signal(hsa.signal_create(value, count, consumers, signal), signal);
}

static status amd_signal_create(int64_t value, uint32_t count, const uint64_t *consumers,
                                uint64_t attributes, uint64_t *signal)
{
    return record_signal(hsa.amd_signal_create(value, count, consumers, attributes, signal),
                         signal);
}

static status signal_attach(const void *shared, uint64_t *signal)
{
    return record_signal(hsa.signal_attach(shared, signal), signal);
}

static status signal_destroy(uint64_t signal)
{
    completions_settle();
    if (is_signal(signal, NULL)) {
        LOCKED();
        table_remove(&signals, signal);
        sonde_device_signal_destroy(hsa_runtime, signal);
    }
    return hsa.signal_destroy(signal);
}

static bool holds(int64_t value, int condition, int64_t other)
{
    const bool answers[] = {value == other, value != other, value < other, value >= other};
    return (size_t)condition < COUNT_OF(answers) && answers[condition];
}

static int64_t wait_with(signal_wait *real, uint64_t signal, int condition, int64_t value,
                         uint64_t timeout, int state)
{
    bool must_wait = timeout > 0 && !holds(hsa.signal_load(signal), condition, value);
    uint64_t since = sonde_device_now();
    int64_t seen = real(signal, condition, value, timeout, state);
    if (must_wait)
        gpu_waited(hsa_runtime, "hsa_signal_wait", since);
    /* The program may conclude that earlier work is done, and look at its signals. */
    completions_settle();
    return seen;
}

#define IN_ORDER(order)                                                                          \
    static void store_##order(uint64_t signal, int64_t value)                                    \
    {                                                                                            \
        notice_doorbell(signal, value);                                                          \
        hsa.signal_store[order](signal, value);                                                  \
    }                                                                                            \
    static int64_t wait_##order(uint64_t signal, int condition, int64_t value, uint64_t timeout, \
                                int state)                                                       \
    {                                                                                            \
        return wait_with(hsa.signal_wait[order], signal, condition, value, timeout, state);      \
    }

IN_ORDER(0)
IN_ORDER(1)

void wrap_signals(struct hsa_functions *wrappers, bool sees_all)
{
    has_all = sees_all;
    wrappers->signal_create = signal_create;
    wrappers->amd_signal_create = amd_signal_create;
    wrappers->signal_attach = signal_attach;
    wrappers->signal_destroy = signal_destroy;
    wrappers->signal_store[0] = store_0;
    wrappers->signal_store[1] = store_1;
    wrappers->signal_wait[0] = wait_0;
    wrappers->signal_wait[1] = wait_1;
    wrappers->copy_time = copy_time;
}
