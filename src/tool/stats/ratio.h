/* The ratio of B to A, its interval, and the verdict against a margin.
 *
 * Noise multiplies times, so all is done on logarithms. The margin is symmetric there: swapping A
 * and B mirrors the verdict. */
#ifndef TOOL_STATS_RATIO_H
#define TOOL_STATS_RATIO_H

#include "tool/stats/sample.h"

enum ratio_verdict {
    RATIO_INCONCLUSIVE,
    RATIO_EQUIVALENT,
    RATIO_LOWER,
    RATIO_HIGHER
};

struct ratio {
    size_t count; /* of pairs, or of the smaller side */
    double log;
    double error; /* the standard error of that */
    double freedom;

    double estimate;
    double low;
    double high;
    double error_rate;  /* of that interval */
    struct summary raw; /* of the pairs' own ratios; empty without pairs */

    /* From ratios_judge(). */
    double p; /* the least error rate at which there would be a verdict */
    enum ratio_verdict verdict;
};

/* All values must be positive. With fewer than two on a side, the interval is NaN. */
struct ratio ratio_of_pairs(const sample *a, const sample *b);
struct ratio ratio_of_groups(const sample *a, const sample *b);

/* Gives verdicts, and widens the intervals by Holm's method, so that the chance of any false one is
 * at most ERROR_RATE. Each verdict is what its interval says. Reorders the list. */
void ratios_judge(struct ratio **ratios, size_t count, double margin);

/* How many pairs a new comparison needs, to reach a verdict four times in five. */
uint64_t ratio_pairs_needed(const struct ratio *ratio, double margin);

#endif
