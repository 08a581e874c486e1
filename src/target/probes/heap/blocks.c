/* The shadow's memory, and the blocks that a word cannot describe. */
#include "target/probes/heap/blocks.h"

#include "target/probes/libc/fork_safe.h"

/* Samples of small blocks fill this at 100 GB. */
enum {
    MOST_RARE = 1 << 18,
    MOST_TRIES = 256
};

struct rare_block {
    atomic_bool is_taken;
    struct block block;
};

_Atomic(void *) shadow_regions[1 << (ADDRESS_BITS - REGION_BITS)];
static _Atomic(void *) rare_blocks;
static atomic_uint hand; /* where to look next */

void *shadow_map_region(_Atomic(void *) *region)
{
    return fork_safe_map(region, REGION_WORDS * sizeof(uint32_t));
}

uint32_t word_of_rare(struct block *block)
{
    struct rare_block *all = rare_blocks;
    if (!all)
        all = fork_safe_map(&rare_blocks, MOST_RARE * sizeof *all);
    for (int try = 0; all && try < MOST_TRIES; try++) {
        uint32_t number = hand++ % MOST_RARE;
        if (!atomic_exchange(&all[number].is_taken, true)) {
            all[number].block = *block;
            return WORD_IS_NUMBER | number;
        }
    }
    *block = (struct block){MIN(block->size, WORD_IS_NUMBER - 2)};
    return (uint32_t)block->size + 1;
}

struct block take_rare(uint32_t word)
{
    struct rare_block *rare = (struct rare_block *)rare_blocks + word % MOST_RARE;
    struct block block = rare->block;
    rare->is_taken = false;
    return block;
}
