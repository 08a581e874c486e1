/* How a thread comes by chunks, and gives them up. ring.h describes the protocol. */
#ifndef TARGET_RECORDER_CHUNKS_H
#define TARGET_RECORDER_CHUNKS_H

#include "core/ring/ring.h"

/* A free chunk. Failing that, the oldest in a flight recorder. Else NULL. */
struct ring_chunk *chunk_take(struct ring *ring);

/* NULL if the drain is gone, or can free none. */
struct ring_chunk *chunk_wait_for_free(struct ring *ring);

/* Once its header is filled in. */
void chunk_publish(struct ring *ring, struct ring_chunk *chunk);

void chunk_seal(struct ring *ring, struct ring_chunk *chunk);

enum {
    OPEN_SPANS_KEPT = 64
};

/* The spans that are open at some point of a thread's events. */
struct open_spans {
    uint64_t depth;
    struct {
        uint32_t name; /* 0 if it is not known */
        uint64_t since;
    } outermost[OPEN_SPANS_KEPT];
};

/* For a flight recorder: finds the spans that are open at the end of a chunk, and counts its
 * events. */
void chunk_survey(struct ring_chunk *chunk, uint32_t words, struct open_spans *open);

#endif
