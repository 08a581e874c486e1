/* Percentiles of any number of durations, from buckets of equal relative width. */
#ifndef CORE_HISTOGRAM_H
#define CORE_HISTOGRAM_H

#include "core/common.h"

enum {
    BUCKET_BITS = 7, /* 128 buckets to a doubling: good to 0.4% */
    BUCKET_PAGES = 64 - BUCKET_BITS + 1,
    BUCKET_PAGE_SIZE = sizeof(uint64_t) << BUCKET_BITS
};

/* Its owner allocates a zeroed page for each doubling that occurs. */
struct histogram {
    uint64_t *pages[BUCKET_PAGES];
};

static inline unsigned bucket_page(uint64_t value)
{
    return (unsigned)(64 - BUCKET_BITS - __builtin_clzll(value | ((1 << BUCKET_BITS) - 1)));
}

/* The value's page must be there. */
static inline uint64_t *bucket_of(const struct histogram *histogram, uint64_t value)
{
    unsigned page = bucket_page(value);
    return &histogram->pages[page][(value >> (page - (page > 0))) & ((1 << BUCKET_BITS) - 1)];
}

uint64_t bucket_middle(unsigned page, uint64_t bucket);

/* Returns false if the value's page is missing. */
static inline bool histogram_add(struct histogram *histogram, uint64_t value)
{
    if (UNLIKELY(!histogram->pages[bucket_page(value)]))
        return false;
    ++*bucket_of(histogram, value);
    return true;
}

/* The place, from 1, of the smallest value that `percent` of all are no larger than. */
static inline uint64_t percentile_rank(uint64_t count, unsigned percent)
{
    return MAX((count * percent + 99) / 100, 1);
}

/* The value at that place, though no more than `max`. */
uint64_t histogram_at(const struct histogram *histogram, uint64_t rank, uint64_t max);

#endif
