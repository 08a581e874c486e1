/* Samples the call stacks of allocations, and knows whose code an address is. */
#ifndef TARGET_PROBES_HEAP_STACKS_H
#define TARGET_PROBES_HEAP_STACKS_H

#include "target/probes/heap/blocks.h"

struct code_range {
    uintptr_t start;
    uintptr_t size;
};

/* Empty until stacks_prepare(). */
extern struct code_range recorder_code, ggml_probe_code, loader_code;

static inline bool code_holds(struct code_range range, const void *address)
{
    return (uintptr_t)address - range.start < range.size;
}

void stacks_prepare(void);

/* A block is sampled with the chance of its weight over the interval, and then stands for its size
 * over that chance. So sums are unbiased, though the interval grows. A weight is the size, but tiny
 * blocks count for more, or their number would rest on very few samples. */
enum {
    LEAST_WEIGHT = 512
};

/* 0 until stacks_prepare(). */
extern _Atomic uint64_t sampling_interval;

extern THREAD_LOCAL uint64_t sampling_state;

void stacks_sample(struct block *block, uint64_t interval, const void *caller);

static inline void stacks_consider(struct block *block, const void *caller)
{
    uint64_t interval = atomic_load_explicit(&sampling_interval, memory_order_relaxed);
    /* Each thread's own sequence: the increment need only be odd. */
    sampling_state = sampling_state * 6364136223846793005 + ((uintptr_t)&sampling_state | 1);
    if (UNLIKELY(((sampling_state >> 32) * interval >> 32) < MAX(block->size, LEAST_WEIGHT)))
        stacks_sample(block, interval, caller);
}

#endif
