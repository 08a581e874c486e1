/* Reads a histogram. */
#include "core/histogram.h"

uint64_t bucket_middle(unsigned page, uint64_t bucket)
{
    if (page == 0)
        return bucket;
    return ((1 << BUCKET_BITS | bucket) << (page - 1)) + ((1ULL << (page - 1)) >> 1);
}

uint64_t histogram_at(const struct histogram *histogram, uint64_t rank, uint64_t max)
{
    uint64_t seen = 0;
    for (unsigned page = 0; page < BUCKET_PAGES; page++) {
        for (unsigned bucket = 0; histogram->pages[page] && bucket < 1 << BUCKET_BITS; bucket++) {
            seen += histogram->pages[page][bucket];
            if (seen >= rank)
                return MIN(bucket_middle(page, bucket), max);
        }
    }
    return max;
}
