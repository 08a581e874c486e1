/* Remembers the size of each live block, without touching the block or taking a lock.
 *
 * A shadow of the address space has one word for every 16 bytes. Only its pages that cover the
 * start of a block are ever backed. A word is written by whoever owns the block, and the allocator
 * orders one owner before the next. A forked child begins with no blocks. */
#ifndef TARGET_PROBES_HEAP_BLOCKS_H
#define TARGET_PROBES_HEAP_BLOCKS_H

#include <stdatomic.h>

#include "core/common.h"

struct block {
    uint64_t size;
    uint64_t stands_for; /* bytes, if its stack was sampled; else 0 */
    uint64_t stack;
};

enum {
    ADDRESS_BITS = 48,
    REGION_BITS = 28,
    REGION_WORDS = 1 << (REGION_BITS - 3)
};

/* A word is 0, a size + 1, or this bit and the number of a `struct block`. */
static const uint32_t WORD_IS_NUMBER = 1U << 31;

extern _Atomic(void *) shadow_regions[1 << (ADDRESS_BITS - REGION_BITS)];

void *shadow_map_region(_Atomic(void *) *region);

/* NULL if `create` is false and nothing near was ever allocated, or when out of memory. Blocks
 * that are aligned to 8 bytes only, as some allocators give, use the second half of a region. */
static inline uint32_t *shadow_of(const void *block, bool create)
{
    uintptr_t address = (uintptr_t)block;
    _Atomic(void *) *region = &shadow_regions[(address >> REGION_BITS) % COUNT_OF(shadow_regions)];
    uint32_t *words = atomic_load_explicit(region, memory_order_acquire);
    if (UNLIKELY(!words) && !(create && (words = shadow_map_region(region))))
        return NULL;
    return &words[(address >> 4) % (REGION_WORDS / 2) + (address & 8 ? REGION_WORDS / 2 : 0)];
}

/* The word for a block that is sampled or huge. If there is no room for that, it is no longer
 * either. */
uint32_t word_of_rare(struct block *block);
struct block take_rare(uint32_t word);

static inline uint32_t word_of(struct block *block)
{
    return LIKELY(!block->stands_for && block->size < WORD_IS_NUMBER - 1)
               ? (uint32_t)block->size + 1
               : word_of_rare(block);
}

/* The word means nothing afterwards. */
static inline struct block take_block(uint32_t word)
{
    return LIKELY(word < WORD_IS_NUMBER) ? (struct block){word - 1} : take_rare(word);
}

#endif
