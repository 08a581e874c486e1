/* The file in which `sonde record --follow` gives the program the tokens of an earlier run.
 *
 *     count | an entry for each request that sampled | their token ids
 *
 * Every process maps it. A request takes the entry that fits it best, and no other may then have
 * that. So several processes follow the right requests, in whatever order they start. */
#ifndef CORE_RING_FOLLOW_H
#define CORE_RING_FOLLOW_H

#include <stdatomic.h>

#include "core/common.h"
#include "core/hash.h"

/* Hashes. */
struct followed_model {
    uint64_t name;
    uint64_t quantization;
    uint64_t path;
};

static inline struct followed_model followed_model_of(struct text name, struct text quantization,
                                                      struct text path)
{
    return (struct followed_model){hash_bytes(name.bytes, name.size),
                                   hash_bytes(quantization.bytes, quantization.size),
                                   hash_bytes(path.bytes, path.size)};
}

struct followed_request {
    _Atomic uint32_t is_taken;
    int32_t rank; /* or -1 */
    struct followed_model model;
    uint32_t prompt_count;
    uint32_t sampled_count;
    uint64_t offset; /* in the file, of the prompt's ids and then the sampled ones */
};

struct follow_file {
    uint64_t count;
    struct followed_request requests[];
};

/* A stretch of a prompt is known by the sum of these, however much of it was cached. */
static inline uint64_t follow_token_hash(uint64_t position, int32_t token)
{
    uint64_t bits = (position << 32 | (uint32_t)token) * 0x9E3779B97F4A7C15;
    return (bits ^ bits >> 29) * 0xBF58476D1CE4E5B9;
}

#endif
