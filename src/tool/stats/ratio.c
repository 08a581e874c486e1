/* Paired and Welch t intervals on logarithms. */
#include "tool/stats/ratio.h"

#include <math.h>

#include "tool/stats/student.h"

static const double MISSED_VERDICTS = 0.2;

/* No number of runs settles a difference that lies on the margin. So the planning takes it to be
 * this share of the margin away at least, and no less than this in all. */
static const double LEAST_SHARE_OF_MARGIN = 0.5;
static const double LEAST_DISTANCE = 0.001;

static void set_interval(struct ratio *ratio, double error_rate)
{
    double reach =
        ratio->count > 1 ? student_quantile(error_rate / 2, ratio->freedom) * ratio->error : NAN;
    ratio->estimate = exp(ratio->log);
    ratio->low = exp(ratio->log - reach);
    ratio->high = exp(ratio->log + reach);
    ratio->error_rate = error_rate;
}

static struct summary summary_of_logs(const sample *values)
{
    sample logs = {0};
    vector_each (value, values)
        *vector_push(&logs) = log(*value);
    struct summary summary = summary_of(&logs);
    release(logs.items);
    return summary;
}

struct ratio ratio_of_pairs(const sample *a, const sample *b)
{
    sample ratios = {0};
    for (size_t i = 0; i < MIN(a->count, b->count); i++)
        *vector_push(&ratios) = b->items[i] / a->items[i];
    struct summary logs = summary_of_logs(&ratios);
    struct ratio ratio = {logs.count,
                          logs.mean,
                          logs.deviation / sqrt((double)logs.count),
                          (double)logs.count - 1,
                          .raw = summary_of(&ratios),
                          .p = NAN};
    set_interval(&ratio, ERROR_RATE);
    release(ratios.items);
    return ratio;
}

struct ratio ratio_of_groups(const sample *a, const sample *b)
{
    struct summary sides[] = {summary_of_logs(a), summary_of_logs(b)};
    double variance = 0;
    double doubt = 0;
    for (const struct summary *side = sides; side < sides + COUNT_OF(sides); side++) {
        double own = side->deviation * side->deviation / (double)side->count;
        variance += own;
        doubt += own * own / ((double)side->count - 1);
    }
    struct ratio ratio = {MIN(a->count, b->count),
                          sides[1].mean - sides[0].mean,
                          sqrt(variance),
                          doubt > 0 ? variance * variance / doubt : 1,
                          .raw = summary_of(&(sample){0}),
                          .p = NAN};
    set_interval(&ratio, ERROR_RATE);
    return ratio;
}

/* The estimate points at one verdict, which holds once the interval clears the nearer margin. */
static double p_of(const struct ratio *ratio, double margin)
{
    double distance = fabs(fabs(ratio->log) - log1p(margin));
    if (ratio->count < 2 || distance == 0)
        return 1;
    return ratio->error > 0 ? 2 * student_tail(distance / ratio->error, ratio->freedom) : 0;
}

static int by_p(const void *first, const void *second)
{
    return ORDER((*(struct ratio *const *)first)->p, (*(struct ratio *const *)second)->p);
}

void ratios_judge(struct ratio **ratios, size_t count, double margin)
{
    for (size_t i = 0; i < count; i++)
        ratios[i]->p = p_of(ratios[i], margin);
    if (count > 1)
        qsort(ratios, count, sizeof *ratios, by_p);
    size_t open = count;
    for (size_t i = 0; i < count; i++) {
        struct ratio *ratio = ratios[i];
        set_interval(ratio, ERROR_RATE / (double)open);
        bool is_settled = ratio->p < ratio->error_rate;
        open -= is_settled;
        ratio->verdict = !is_settled                        ? RATIO_INCONCLUSIVE
                         : fabs(ratio->log) < log1p(margin) ? RATIO_EQUIVALENT
                         : ratio->log < 0                   ? RATIO_LOWER
                                                            : RATIO_HIGHER;
    }
}

uint64_t ratio_pairs_needed(const struct ratio *ratio, double margin)
{
    double edge = log1p(margin);
    double distance = fmax(fabs(fabs(ratio->log) - edge), edge * LEAST_SHARE_OF_MARGIN);
    double noise = ratio->error * sqrt((double)ratio->count) / fmax(distance, LEAST_DISTANCE);
    uint64_t pairs = ratio->count + 1;
    for (;; pairs += 1 + pairs / 20) {
        double freedom = (double)pairs - 1;
        double reach = student_quantile(ratio->error_rate / 2, freedom) +
                       student_quantile(MISSED_VERDICTS, freedom);
        if (!(reach * noise > sqrt((double)pairs)))
            return pairs;
    }
}
