/* Checks a packet of HSA's Architected Queuing Language. See docs/device-api.md. */
#ifndef SONDE_AQL_H
#define SONDE_AQL_H

#include <sonde/base.h>

/* The rules, a bit each. Later versions may add some within the two masks. */
enum {
    SONDE_AQL_TYPE = 1 << 0,
    SONDE_AQL_FENCE_SCOPE = 1 << 1,
    SONDE_AQL_DIMENSIONS = 1 << 2,
    SONDE_AQL_ZERO_SIZE = 1 << 3,
    SONDE_AQL_UNUSED_AXIS = 1 << 4,
    SONDE_AQL_AGENT_LIMIT = 1 << 5,
    SONDE_AQL_UNKNOWN_KERNEL = 1 << 6,
    SONDE_AQL_UNKNOWN_SIGNAL = 1 << 7,
    SONDE_AQL_GROUP_SEGMENT = 1 << 8,
    SONDE_AQL_KERNARG_ALIGNMENT = 1 << 9,
    SONDE_AQL_ERRORS = 0xFFFFF,

    SONDE_AQL_RESERVED_BITS = 1 << 20,
    SONDE_AQL_SMALL_GRID = 1 << 21,
    SONDE_AQL_WARNINGS = 0x7FF00000
};

/* It comes zeroed. What is left 0 is not checked. */
typedef struct sonde_aql_kernel {
    uint32_t group_segment_size;
    uint32_t kernarg_alignment;
    uint32_t reserved[6];
} sonde_aql_kernel;

/* Zero it, and set `size`. What is left 0 or NULL is not checked. */
typedef struct sonde_aql_context {
    size_t size;
    uint32_t workgroup_max_dim[3];
    uint32_t workgroup_max_size;
    uint32_t grid_max_dim[3];
    uint32_t group_segment_max_size;
    uint64_t grid_max_size;
    bool (*find_kernel)(uint64_t object, sonde_aql_kernel *kernel, void *user_data);
    bool (*is_signal)(uint64_t handle, void *user_data);
    void *user_data;
} sonde_aql_context;

SONDE_DECLARATIONS_BEGIN

/* Returns the rules that the 64 bytes at `packet` break, and words them in `detail`, errors first.
 * `context` may be NULL, and so may `detail` if its size is 0. It is pure: it follows no pointer in
 * the packet, keeps nothing and records nothing. Compiled out, it returns 0. */
SONDE_API uint32_t sonde_aql_validate(const void *packet, const sonde_aql_context *context,
                                      char *detail, size_t detail_size) SONDE_OR(0);

SONDE_DECLARATIONS_END

#endif
