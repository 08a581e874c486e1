/* Percentiles of any number of durations, in bounded memory. */
#ifndef TOOL_STATS_DISTRIBUTION_H
#define TOOL_STATS_DISTRIBUTION_H

#include "core/histogram.h"
#include "tool/base/vector.h"

/* So many values are kept as they are, before they go into a histogram. */
enum {
    DISTRIBUTION_EXACT = 1024
};

/* A zeroed one is empty. */
struct distribution {
    uint64_t count;
    uint64_t sum;
    uint64_t max;
    VECTOR(uint64_t) values;
    struct histogram *histogram;
};

void distribution_add_slowly(struct distribution *distribution, uint64_t value);

static inline void distribution_add(struct distribution *distribution, uint64_t value)
{
    distribution->count++;
    distribution->sum += value;
    distribution->max = MAX(distribution->max, value);
    if (UNLIKELY(!distribution->histogram || !histogram_add(distribution->histogram, value)))
        distribution_add_slowly(distribution, value);
}

struct value_count {
    uint64_t value;
    uint64_t count;
};

typedef VECTOR(struct value_count) value_counts;

/* Added to another distribution, these give it the percentiles that the values themselves would. */
value_counts distribution_counts(const struct distribution *distribution);
void distribution_add_many(struct distribution *distribution, struct value_count many);

/* The smallest value that `percent` of all are no larger than. There must be some. */
uint64_t distribution_percentile(struct distribution *distribution, unsigned percent);

#endif
