/* Chooses what to read of a long trace, where only its latest events matter. */
#ifndef TOOL_TRACE_TAIL_H
#define TOOL_TRACE_TAIL_H

#include "tool/base/vector.h"

struct extent {
    uint64_t offset;
    uint64_t size;
};

struct tail {
    uint64_t offset;   /* of its first block; 0 if it is the whole file */
    uint64_t after_ns; /* the time up to which events are left out */
    /* The blocks to read before it: all of the dictionary, and the first few of events, which say
     * what was recorded. */
    VECTOR(struct extent) before;
};

/* Reads the blocks' headers alone. The tail holds about `size` bytes, uncompressed. */
struct tail tail_find(int file, uint64_t size);

#endif
