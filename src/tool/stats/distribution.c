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
