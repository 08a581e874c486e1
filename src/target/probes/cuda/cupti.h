/* As much of CUPTI as the probe needs, declared here so that Sonde builds without CUDA. Later
 * versions of a record only add members, and tests/fixtures/gpu/cupti_layout.c checks all of this
 * against NVIDIA's headers. */
#ifndef TARGET_PROBES_CUDA_CUPTI_H
#define TARGET_PROBES_CUDA_CUPTI_H

#include "core/common.h"

enum {
    OLDEST_CUPTI = 18,     /* CUDA 11.8 */
    NEWEST_CUPTI = 139999, /* from CUDA 13 it has CUDA's own number */
    ERROR_TOO_MANY = 12,   /* what older versions say to a second subscriber */
    ERROR_SUBSCRIBED = 39,
    FLUSH_FORCED = 1,
    DOMAIN_DRIVER = 1,
    DOMAIN_RUNTIME = 2,
    DOMAIN_RESOURCE = 3,
    GRAPH_NODE_CREATED = 13,
    SITE_ENTER = 0,
    SYNC_STREAM_WAITS = 2 /* for an event, without the host */
};

enum record_kind {
    RECORD_COPY = 1,
    RECORD_FILL = 2,
    RECORD_DEVICE = 8,
    RECORD_KERNEL = 10, /* CONCURRENT_KERNEL: the plain kind makes kernels run one at a time */
    RECORD_PEER_COPY = 22,
    RECORD_SYNC = 38
};

struct kernel_record {
    uint32_t kind;
    uint32_t unused[3];
    uint64_t start;
    uint64_t end;
    uint64_t completed;
    uint32_t device;
    uint32_t context;
    uint32_t stream;
    uint32_t grid[3]; /* in blocks */
    uint32_t block[3];
    uint32_t memory[4];
    uint32_t correlation;
    int64_t grid_id;
    const char *name;
    uint64_t unused_too[4];
    uint64_t graph_node; /* 0 outside a graph */
};

/* Of copies, fills and copies between devices. */
struct copy_record {
    uint32_t kind;
    uint8_t direction;
    uint8_t unused[3];
    uint64_t bytes;
    uint64_t start;
    uint64_t end;
    uint32_t device;
    uint32_t context;
    uint32_t stream;
    uint32_t correlation;
    union {
        struct {
            uint64_t unused_too[2];
            uint64_t graph_node;
        };
        struct {
            uint32_t peers[3];
            uint32_t peer_correlation;
            uint64_t peer_unused;
            uint64_t peer_graph_node;
        };
    };
};

struct sync_record {
    uint32_t kind;
    uint32_t type;
    uint64_t start;
    uint64_t end;
    uint32_t correlation;
    uint32_t context;
    uint32_t stream;
};

struct device_record {
    uint32_t kind;
    uint32_t unused[27];
    uint32_t id;
    uint32_t unused_too[5];
    const char *name;
};

struct api_call {
    uint32_t site;
    const char *name;
    const void *parameters;
    const int *result;
    const char *symbol;
    void *context;
    uint32_t context_id;
    uint64_t *own_data; /* kept from the entry to the exit */
    uint32_t correlation;
};

struct resource_call {
    void *context;
    void *stream;
    const struct graph_change {
        void *graphs[2];
        void *node;
    } * graph;
};

typedef uint64_t clock_reader(void);
typedef void call_observer(void *user_data, uint32_t domain, uint32_t id, const void *call);
typedef void buffer_provider(uint8_t **buffer, size_t *size, size_t *most_records);
typedef void buffer_taker(void *context, uint32_t stream, uint8_t *buffer, size_t size,
                          size_t used);

/* Each returns 0 for success. */
struct cupti_functions {
    int (*get_version)(uint32_t *);
    int (*get_result_string)(int, const char **);
    int (*subscribe)(void **subscriber, call_observer *, void *user_data);
    int (*unsubscribe)(void *subscriber);
    int (*get_callback_name)(uint32_t domain, uint32_t id, const char **);
    int (*enable_callback)(uint32_t enable, void *subscriber, uint32_t domain, uint32_t id);
    int (*register_clock)(clock_reader *);
    int (*register_buffers)(buffer_provider *, buffer_taker *);
    int (*enable)(uint32_t kind);
    int (*disable)(uint32_t kind);
    int (*flush)(uint32_t flags);
    int (*next_record)(uint8_t *buffer, size_t used, const uint32_t **record);
    int (*dropped_records)(void *context, uint32_t stream, size_t *count);
    int (*graph_node_id)(void *node, uint64_t *id);
};

#endif
