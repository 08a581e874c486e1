/* What tensors.py times beside libsonde: a bare read, and the search for the top logits. */
#include "core/common.h"
#include "core/tensor/top.h"

#define EXPORTED __attribute__((visibility("default")))

EXPORTED uint64_t bare_read(const char *bytes, size_t size, size_t prefetch_distance);
EXPORTED size_t top_logits(const float *logits, int64_t count);

enum {
    TOP_COUNT = 10
};

/* One word of each cache line brings in all of it, whatever vectors the CPU has. */
uint64_t bare_read(const char *bytes, size_t size, size_t prefetch_distance)
{
    uint64_t sum = 0;
#pragma GCC unroll 4
    for (size_t offset = 0; offset + CACHE_LINE <= size; offset += CACHE_LINE) {
        if (prefetch_distance)
            __builtin_prefetch(bytes + MIN(offset + prefetch_distance, size));
        uint64_t word;
        memcpy(&word, bytes + offset, sizeof word);
        sum += word;
    }
    return sum;
}

size_t top_logits(const float *logits, int64_t count)
{
    struct ranked top[TOP_COUNT];
    return tensor_top(&(sonde_tensor){logits, SONDE_F32, 1, {count}}, top, TOP_COUNT);
}
