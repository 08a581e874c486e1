/* The layout of AQL packets, from the HSA platform specification. */
#ifndef TARGET_RECORDER_DEVICE_PACKET_H
#define TARGET_RECORDER_DEVICE_PACKET_H

#include "core/common.h"

enum packet_type {
    PACKET_VENDOR,
    PACKET_INVALID, /* not yet published */
    PACKET_KERNEL_DISPATCH,
    PACKET_BARRIER_AND,
    PACKET_AGENT_DISPATCH,
    PACKET_BARRIER_OR,
    PACKET_TYPE_LIMIT
};

enum {
    PACKET_AXES = 3,
    PACKET_TYPE_BITS = 0xFF,  /* of the header */
    PACKET_DIMENSION_BITS = 3 /* of the setup */
};

struct packet {
    uint16_t header;
    uint16_t setup;
    union __attribute__((packed)) {
        struct __attribute__((packed)) {
            uint16_t workgroup[PACKET_AXES];
            uint16_t reserved;
            uint32_t grid[PACKET_AXES];
            uint32_t private_segment_size;
            uint32_t group_segment_size;
            uint64_t kernel_object;
            uint64_t kernarg_address;
        };
        struct __attribute__((packed)) {
            uint32_t barrier_reserved;
            uint64_t dependencies[5];
        };
    };
    uint64_t spare; /* reserved too, but HIP keeps a tag here */
    uint64_t completion_signal;
};

_Static_assert(sizeof(struct packet) == 64, "a packet fills a slot of its queue");

static inline unsigned packet_type(const struct packet *packet)
{
    return packet->header & PACKET_TYPE_BITS;
}

#endif
