/* Device events, for those who write a runtime, an emulator or a driver. See docs/device-api.md.
 *
 * Each call only records: sonde_device_memory_free() makes a `memory_free` event, and frees
 * nothing. Any thread may make any call, and none changes errno. With a NULL runtime, or while
 * nothing records, they do nothing. Texts are copied, and may be NULL. */
#ifndef SONDE_DEVICE_H
#define SONDE_DEVICE_H

#include <sonde/aql.h>

typedef struct sonde_runtime sonde_runtime;

/* What a trace is evidence of. */
enum {
    SONDE_FIDELITY_ABI = 1,
    SONDE_FIDELITY_PROTOCOL = 2,
    SONDE_FIDELITY_FUNCTIONAL = 3,
    SONDE_FIDELITY_ARCHITECTURAL_ISA = 4,
    SONDE_FIDELITY_SANITIZED = 5,
    SONDE_FIDELITY_ANALYTICAL_PERFORMANCE = 6,
    SONDE_FIDELITY_HARDWARE_CONFORMANT = 7
};

/* Kinds of agent. */
enum {
    SONDE_AGENT_OTHER = 0,
    SONDE_AGENT_CPU = 1,
    SONDE_AGENT_GPU = 2
};

/* A queue's indexes. */
enum {
    SONDE_INDEX_READ = 1,
    SONDE_INDEX_WRITE = 2
};

/* Whose memory a dispatch's arguments lie in. */
enum {
    SONDE_KERNARG_NULL = 0,
    SONDE_KERNARG_RUNTIME_OWNED = 1,
    SONDE_KERNARG_FOREIGN = 2
};

/* Kinds of work. */
enum {
    SONDE_WORK_KERNEL = 1,
    SONDE_WORK_COPY = 2,
    SONDE_WORK_SYNCHRONISATION = 3 /* the host waits for the device */
};

/* Flags of work. */
enum {
    SONDE_WORK_ANY_COUNT = 1 << 0 /* it may be executed as several pieces or none, as a graph is */
};

/* Zero it, and set `size`. */
typedef struct sonde_runtime_info {
    size_t size;
    const char *name;
    const char *profile_id; /* what it is, or imitates: "gfx1201" */
    const char *profile_revision;
    uint32_t fidelity;
} sonde_runtime_info;

/* Zero it, and set `size`. What is left 0 is unknown. Times are of sonde_device_now(). */
typedef struct sonde_device_work {
    size_t size;
    uint32_t kind;
    uint32_t flags;
    const char *name;
    uint64_t correlation; /* ties an execution to its enqueue: unique in the runtime */
    uint64_t agent;
    uint64_t queue;
    uint64_t grid[3]; /* in work-items, not in workgroups */
    uint64_t workgroup[3];
    uint64_t bytes;
    uint64_t enqueued_ns; /* 0 for "now" */
    uint64_t start_ns;    /* as the device measured them; leave them 0 if it did not */
    uint64_t end_ns;
} sonde_device_work;

SONDE_DECLARATIONS_BEGIN

/* Returns NULL, with errno ENOMEM, or EINVAL without a name or a fidelity. */
SONDE_API sonde_runtime *sonde_runtime_new(const sonde_runtime_info *info) SONDE_OR(NULL);
SONDE_API void sonde_runtime_free(sonde_runtime *runtime) SONDE_OR();

/* Gives an agent its name in reports, even in a recording that begins later. */
SONDE_API void sonde_device_agent(sonde_runtime *runtime, uint64_t agent, int kind,
                                  const char *name) SONDE_OR();

/* The count is the one after the call. */
SONDE_API void sonde_device_runtime_init(sonde_runtime *runtime, uint64_t reference_count)
    SONDE_OR();
SONDE_API void sonde_device_runtime_shutdown(sonde_runtime *runtime, uint64_t reference_count)
    SONDE_OR();
SONDE_API void sonde_device_unsupported(sonde_runtime *runtime, const char *api, const char *detail)
    SONDE_OR();

/* Here and below, `error` is NULL for a call that succeeded. */
SONDE_API void sonde_device_agent_iterate_begin(sonde_runtime *runtime, uint64_t agent_count)
    SONDE_OR();
SONDE_API void sonde_device_agent_iterate_visit(sonde_runtime *runtime, uint64_t agent, int kind)
    SONDE_OR();
SONDE_API void sonde_device_agent_get_info(sonde_runtime *runtime, uint64_t agent,
                                           const char *attribute, const char *error) SONDE_OR();

/* Record a free before its address can be handed out again. A `size` of 0 is unknown there. */
SONDE_API void sonde_device_memory_allocate(sonde_runtime *runtime, const char *space,
                                            uint64_t size, uint64_t pointer, const char *error)
    SONDE_OR();
SONDE_API void sonde_device_memory_free(sonde_runtime *runtime, const char *space, uint64_t size,
                                        uint64_t pointer, const char *error) SONDE_OR();

SONDE_API void sonde_device_signal_create(sonde_runtime *runtime, uint64_t handle,
                                          int64_t initial_value) SONDE_OR();
SONDE_API void sonde_device_signal_destroy(sonde_runtime *runtime, uint64_t handle) SONDE_OR();

/* `size` is in packets, or 0 for a queue that has none. */
SONDE_API void sonde_device_queue_create(sonde_runtime *runtime, uint64_t queue, uint64_t size,
                                         uint64_t agent) SONDE_OR();
SONDE_API void sonde_device_queue_destroy(sonde_runtime *runtime, uint64_t queue) SONDE_OR();
SONDE_API void sonde_device_queue_doorbell(sonde_runtime *runtime, uint64_t queue, int64_t value)
    SONDE_OR();
SONDE_API void sonde_device_queue_index_store(sonde_runtime *runtime, uint64_t queue, int which,
                                              uint64_t value) SONDE_OR();

/* `type` is AQL's number for it, and `packet` the 64 bytes of a kernel dispatch. */
SONDE_API void sonde_device_packet_observed(sonde_runtime *runtime, uint64_t queue, uint64_t index,
                                            unsigned type, const char *warnings) SONDE_OR();
SONDE_API void sonde_device_packet_validate_failed(sonde_runtime *runtime, uint64_t queue,
                                                   uint64_t index, unsigned type,
                                                   const char *detail) SONDE_OR();
SONDE_API void sonde_device_dispatch_validated(sonde_runtime *runtime, uint64_t queue,
                                               uint64_t index, const void *packet,
                                               int kernarg_class) SONDE_OR();

/* `contract` names the rules that were applied. A flight recorder takes a snapshot at the first. */
SONDE_API void sonde_device_dispatch_rejected(sonde_runtime *runtime, uint64_t queue,
                                              uint64_t index, unsigned type, const char *detail,
                                              const char *contract) SONDE_OR();

/* The packet was retired without running. */
SONDE_API void sonde_device_diagnostic_complete(sonde_runtime *runtime, uint64_t queue,
                                                uint64_t index, uint64_t completion_signal,
                                                const char *contract, const char *note) SONDE_OR();

/* CLOCK_MONOTONIC_RAW, in nanoseconds. */
SONDE_API uint64_t sonde_device_now(void) SONDE_OR(0);

/* On the thread that asks for the work: it then belongs to that thread's token, span and layer. */
SONDE_API void sonde_device_enqueued(sonde_runtime *runtime, const sonde_device_work *work)
    SONDE_OR();

/* On any thread, at any time after the work has really run. Without a correlation, it belongs to
 * where this thread is now. */
SONDE_API void sonde_device_executed(sonde_runtime *runtime, const sonde_device_work *work)
    SONDE_OR();

SONDE_DECLARATIONS_END

#endif
