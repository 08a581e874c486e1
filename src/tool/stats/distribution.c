/* Keeps values until they are too many, and then a histogram. */
#include "tool/stats/distribution.h"

static void add_to_bucket(struct distribution *distribution, uint64_t value)
{
    while (!histogram_add(distribution->histogram, value))
        distribution->histogram->pages[bucket_page(value)] = allocate(1, BUCKET_PAGE_SIZE);
}

void distribution_add_slowly(struct distribution *distribution, uint64_t value)
{
    if (distribution->count <= DISTRIBUTION_EXACT) {
        *vector_push(&distribution->values) = value;
        return;
    }
    if (!distribution->histogram) {
        distribution->histogram = NEW(struct histogram);
        vector_each (kept, &distribution->values)
            add_to_bucket(distribution, *kept);
        release(distribution->values.items);
        memset(&distribution->values, 0, sizeof distribution->values);
    }
    add_to_bucket(distribution, value);
}

value_counts distribution_counts(const struct distribution *distribution)
{
    value_counts all = {0};
    vector_each (value, &distribution->values)
        *vector_push(&all) = (struct value_count){*value, 1};
    for (unsigned page = 0; distribution->histogram && page < BUCKET_PAGES; page++) {
        const uint64_t *counts = distribution->histogram->pages[page];
        for (unsigned bucket = 0; counts && bucket < 1 << BUCKET_BITS; bucket++) {
            if (counts[bucket] > 0)
                *vector_push(&all) = (struct value_count){
                    MIN(bucket_middle(page, bucket), distribution->max), counts[bucket]};
        }
    }
    return all;
}

void distribution_add_many(struct distribution *distribution, struct value_count many)
{
    if (many.count > UINT32_MAX)
        return;
    for (bool has_bucket = false; many.count > 0 && !has_bucket; many.count--) {
        distribution_add(distribution, many.value);
        has_bucket = distribution->histogram != NULL;
    }
    if (many.count == 0)
        return;
    distribution->count += many.count;
    distribution->sum += many.count * many.value;
    *bucket_of(distribution->histogram, many.value) += many.count;
}

static int ascending(const void *a, const void *b)
{
    return ORDER(*(const uint64_t *)a, *(const uint64_t *)b);
}

uint64_t distribution_percentile(struct distribution *distribution, unsigned percent)
{
    uint64_t rank = percentile_rank(distribution->count, percent);
    if (distribution->histogram)
        return histogram_at(distribution->histogram, rank, distribution->max);
    vector_sort(&distribution->values, ascending);
    return distribution->values.items[rank - 1];
}
