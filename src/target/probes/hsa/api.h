/* As much of HSA as the probe needs, declared here so that one binary serves ROCm 5 and later.
 * Handles are structs of one 64-bit member in HSA's headers, which both ABIs pass as a number. */
#ifndef TARGET_PROBES_HSA_API_H
#define TARGET_PROBES_HSA_API_H

#include "target/recorder/device/packet.h"

typedef int status; /* 0 is success */

struct table_version {
    uint32_t major;
    uint32_t size;
    uint32_t step;
    uint32_t reserved;
};

struct api_table {
    struct table_version version;
    void *functions[];
};

struct api_tables {
    struct table_version version;
    struct api_table *core;
    struct api_table *amd;
};

struct hsa_queue {
    uint32_t type;
    uint32_t features;
    struct packet *packets;
    uint64_t doorbell;
    uint32_t size;
    uint32_t reserved;
    uint64_t id;
};

/* AMD's vendor packet for a kernel, whose grid counts clusters of workgroups. */
struct extended_dispatch {
    uint16_t header;
    uint8_t format;
    uint8_t setup;
    uint16_t workgroup[PACKET_AXES];
    uint16_t reserved;
    uint32_t clusters_x;
    uint16_t clusters_y;
    uint16_t clusters_z;
    uint8_t cluster_size[PACKET_AXES];
    /* Its kernel and its completion signal lie where a plain dispatch has them. */
};

/* What a signal's handle points to. The device writes the times. */
struct amd_signal {
    uint64_t unused[4];
    uint64_t start;
    uint64_t end;
};

struct interval {
    uint64_t start;
    uint64_t end;
};

enum {
    SYSTEM_TIMESTAMP = 2,
    SYSTEM_TIMESTAMP_FREQUENCY = 3,

    AGENT_NAME = 0,
    AGENT_WORKGROUP_MAX_DIM = 7,
    AGENT_WORKGROUP_MAX_SIZE = 8,
    AGENT_GRID_MAX_DIM = 9,
    AGENT_DEVICE = 17,
    DEVICE_CPU = 0,
    DEVICE_GPU = 1,

    /* Regions and pools have these in common. */
    POOL_SEGMENT = 0,
    POOL_FLAGS = 1,
    POOL_SIZE = 2,
    SEGMENT_GLOBAL = 0,
    POOL_SEGMENT_GROUP = 3,
    FLAG_KERNARG = 1,
    FLAG_FINE_GRAINED = 2,

    SYMBOL_TYPE = 0,
    SYMBOL_NAME_LENGTH = 1,
    SYMBOL_NAME = 2,
    SYMBOL_KERNARG_ALIGNMENT = 12,
    SYMBOL_GROUP_SEGMENT_SIZE = 13,
    SYMBOL_KERNEL_OBJECT = 22,
    TYPE_KERNEL = 1,

    QUEUE_COOPERATIVE = 2, /* the runtime shares one of those among all who ask */
    QUEUE_TAKES_KERNELS = 1,
    PRIORITY_NORMAL = 1,
    ENGINE_COMPUTE = 0,
    DESCRIPTOR_VERSION = 1,
    FORMAT_EXTENDED_DISPATCH = 3,

    CONDITION_LESS = 2
};

typedef status visitor(uint64_t handle, void *data);
typedef void queue_callback(status error, struct hsa_queue *queue, void *data);
typedef void packet_writer(const void *packets, uint64_t count);
typedef void packet_handler(const void *packets, uint64_t count, uint64_t index, void *data,
                            packet_writer *write);
typedef status queue_creator(uint64_t agent, uint32_t size, uint32_t type, queue_callback *callback,
                             void *data, uint32_t private_size, uint32_t group_size,
                             struct hsa_queue **queue);
typedef status info_getter(uint64_t handle, int attribute, void *value);
typedef void index_store(const struct hsa_queue *queue, uint64_t value);
typedef uint64_t index_add(const struct hsa_queue *queue, uint64_t value);
typedef uint64_t index_swap(const struct hsa_queue *queue, uint64_t expected, uint64_t value);
typedef void signal_change(uint64_t signal, int64_t value);
typedef int64_t signal_wait(uint64_t signal, int condition, int64_t value, uint64_t timeout,
                            int state);

/* One of the queues that hsa_amd_queue_create() is asked for. */
struct queue_descriptor {
    uint16_t version;
    uint16_t flags;
    uint8_t engine;
    uint32_t bytes;
    int priority;
    queue_callback *callback;
    void *data;
    struct hsa_queue *made;
    const uint32_t *mask; /* these four are a compute queue's */
    uint32_t type;
    uint32_t private_size;
    uint32_t mask_bits;
    uint32_t reserved[9];
};

/* The runtime's own functions. An array has one for each memory order. */
struct hsa_functions {
    status (*init)(void);
    status (*shut_down)(void);
    status (*system_get_info)(int attribute, void *value);
    status (*iterate_agents)(visitor *visit, void *data);
    info_getter *agent_get_info;
    queue_creator *queue_create;
    status (*queue_destroy)(struct hsa_queue *queue);
    uint64_t (*load_read_index[2])(const struct hsa_queue *queue);
    index_store *store_write_index[2];
    index_swap *swap_write_index[4];
    index_add *add_write_index[4];
    index_store *store_read_index[2];
    status (*iterate_regions)(uint64_t agent, visitor *visit, void *data);
    info_getter *region_get_info;
    status (*memory_allocate)(uint64_t region, size_t size, void **pointer);
    status (*memory_free)(void *pointer);
    status (*memory_copy)(void *to, const void *from, size_t size);
    status (*signal_create)(int64_t value, uint32_t count, const uint64_t *consumers,
                            uint64_t *signal);
    status (*signal_destroy)(uint64_t signal);
    int64_t (*signal_load)(uint64_t signal);
    signal_change *signal_store[2];
    signal_wait *signal_wait[2];
    signal_change *signal_subtract;
    status (*executable_destroy)(uint64_t executable);
    status (*executable_freeze)(uint64_t executable, const char *options);
    info_getter *symbol_get_info;
    status (*iterate_symbols)(uint64_t executable,
                              status (*visit)(uint64_t executable, uint64_t symbol, void *data),
                              void *data);
    status (*status_string)(status error, const char **text);

    status (*profile_queue)(struct hsa_queue *queue, int enable);
    status (*profile_copies)(bool enable);
    status (*dispatch_time)(uint64_t agent, uint64_t signal, struct interval *time);
    status (*copy_time)(uint64_t signal, struct interval *time);
    status (*watch_signal)(uint64_t signal, int condition, int64_t value,
                           bool (*handle)(int64_t value, void *data), void *data);
    info_getter *pool_get_info;
    status (*pool_allocate)(uint64_t pool, size_t size, uint32_t flags, void **pointer);
    status (*pool_free)(void *pointer);
    status (*async_copy)(void *to, uint64_t to_agent, const void *from, uint64_t from_agent,
                         size_t size, uint32_t count, const uint64_t *dependencies,
                         uint64_t signal);
    status (*async_copy_on_engine)(void *to, uint64_t to_agent, const void *from,
                                   uint64_t from_agent, size_t size, uint32_t count,
                                   const uint64_t *dependencies, uint64_t signal, int engine,
                                   bool forces_engine);
    status (*amd_signal_create)(int64_t value, uint32_t count, const uint64_t *consumers,
                                uint64_t attributes, uint64_t *signal);
    status (*signal_attach)(const void *shared, uint64_t *signal);
    queue_creator *intercept_create;
    status (*intercept_register)(struct hsa_queue *queue, packet_handler *handle, void *data);
    status (*set_priority)(struct hsa_queue *queue, int priority);
    status (*set_mask)(const struct hsa_queue *queue, uint32_t bits, const uint32_t *mask);
    status (*create_queues)(uint64_t agent, struct queue_descriptor *descriptors, uint32_t count);
};

#endif
