/* The live blocks of a runtime's memory, in a tree of their addresses. */
#include <search.h>

#include "target/probes/gpu/gpu.h"

struct block {
    uint64_t start;
    uint64_t size;
    const char *space;
};

static void *by_start;

static int compare_starts(const void *a, const void *b)
{
    uint64_t first = ((const struct block *)a)->start;
    uint64_t second = ((const struct block *)b)->start;
    return (first > second) - (first < second);
}

/* Blocks that have real addresses do not overlap, so the same tree serves. */
static int compare_address(const void *address, const void *item)
{
    const struct block *block = item;
    uint64_t sought = *(const uint64_t *)address;
    return sought < block->start ? -1 : sought - block->start >= block->size;
}

void gpu_allocated(sonde_runtime *runtime, const char *space, uint64_t size, uint64_t pointer,
                   const char *error)
{
    LOCKED();
    if (!error && !pointer)
        return;
    sonde_device_memory_allocate(runtime, space, size, error ? 0 : pointer, error);
    struct block *block = error ? NULL : malloc(sizeof *block);
    if (!block)
        return;
    *block = (struct block){pointer, size, space};
    struct block **kept = tsearch(block, &by_start, compare_starts);
    if (kept && *kept == block)
        return;
    if (kept)
        **kept = *block;
    free(block);
}

bool gpu_freed(sonde_runtime *runtime, uint64_t pointer, const char *error)
{
    LOCKED();
    struct block **found = tfind(&(struct block){pointer}, &by_start, compare_starts);
    struct block *block = found ? *found : NULL;
    if (block || error)
        sonde_device_memory_free(runtime, block ? block->space : NULL, block ? block->size : 0,
                                 pointer, error);
    if (block && !error) {
        tdelete(block, &by_start, compare_starts);
        free(block);
    }
    return found != NULL;
}

bool gpu_holds(uint64_t address)
{
    LOCKED();
    return tfind(&address, &by_start, compare_address) != NULL;
}
