/* What a few measurements say of the quantity behind them. */
#ifndef TOOL_STATS_SAMPLE_H
#define TOOL_STATS_SAMPLE_H

#include "tool/base/vector.h"

/* The share of intervals that may miss, and of comparisons that may give a false verdict. */
#define ERROR_RATE 0.05

typedef VECTOR(double) sample;

/* What takes more values than there are is NaN. */
struct summary {
    size_t count;
    double mean;
    double deviation;
    double median;
    double mad; /* the median distance from the median */
    double min;
    double max;
    /* Two of the values, between which the true median lies with this confidence, whatever the
     * distribution. It is 95% or more from six values on. */
    double low;
    double high;
    double confidence;
};

struct summary summary_of(const sample *values);

#endif
