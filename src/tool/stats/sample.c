/* Means, medians, and the sign test's interval. */
#include "tool/stats/sample.h"

#include <math.h>

#include "tool/stats/student.h"

static int ascending(const void *first, const void *second)
{
    return ORDER(*(const double *)first, *(const double *)second);
}

static double sort_for_median(sample *values)
{
    vector_sort(values, ascending);
    return values->items[(values->count - 1) / 2] / 2 + values->items[values->count / 2] / 2;
}

/* Of so many heads in `count` tosses. */
static double chance_of(size_t heads, size_t count)
{
    double n = (double)count;
    double k = (double)heads;
    return exp(-log_beta(k + 1, n - k + 1) - n * M_LN2) / (n + 1);
}

static void bracket_median(struct summary *summary, const sample *sorted)
{
    size_t left_out = 0;
    double misses = 2 * chance_of(0, sorted->count);
    while (misses + 2 * chance_of(left_out + 1, sorted->count) <= ERROR_RATE)
        misses += 2 * chance_of(++left_out, sorted->count);
    summary->low = sorted->items[left_out];
    summary->high = sorted->items[sorted->count - 1 - left_out];
    summary->confidence = 1 - misses;
}

struct summary summary_of(const sample *values)
{
    size_t count = values->count;
    struct summary summary = {count, NAN, NAN, NAN, NAN, NAN, NAN, NAN, NAN, NAN};
    if (count == 0)
        return summary;
    sample own = {allocate(count, sizeof(double)), count, count};
    memcpy(own.items, values->items, count * sizeof(double));
    summary.median = sort_for_median(&own);
    summary.min = own.items[0];
    summary.max = own.items[count - 1];
    summary.mean = summary.median;
    vector_each (value, &own)
        summary.mean += (*value - summary.median) / (double)count;
    if (count > 1) {
        bracket_median(&summary, &own);
        double squares = 0;
        vector_each (value, &own) {
            squares += (*value - summary.mean) * (*value - summary.mean);
            *value = fabs(*value - summary.median);
        }
        summary.deviation = sqrt(squares / (double)(count - 1));
        summary.mad = sort_for_median(&own);
    }
    release(own.items);
    return summary;
}
