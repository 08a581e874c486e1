/* The KL divergence is the sum of p log(p/q) - p + q over all tokens, where p is A's probability
 * and q is B's. No term is negative, and for like rows each is small, so a sample of them serves.
 *
 * A token counts if its larger probability passes its draw, and then stands for those like it that
 * did not. Its smaller probability may have missed the other sample, which still bounds it. */
#include "tool/diff/kl.h"

#include <math.h>

/* One token in one run. */
struct side {
    double probability; /* if it was not kept, the most that it can be */
    double threshold;   /* from this probability on, any token is kept */
};

static struct side side_of(const struct logit_sample *sample, size_t index, bool is_kept,
                           double draw)
{
    double weight =
        is_kept ? exp((double)sample->logits[index] / LOGIT_STEPS) : draw * sample->threshold;
    return (struct side){weight / sample->total, sample->threshold / sample->total};
}

static double term(double p, double q)
{
    return p * log(p / q) - p + q;
}

/* Below `sure`, the smaller probability is seen only with a chance in proportion to it. So the term
 * is taken at `sure`, and each further step down counts the inverse of the chance to see it. */
static double term_of_smaller_q(double p, double q, double sure)
{
    return q >= sure ? term(p, q) : term(p, sure) + p * (sure / q - 1) - sure * log(sure / q);
}

static double term_of_smaller_p(double p, double q, double sure)
{
    return p >= sure ? term(p, q)
                     : term(sure, q) + sure * (pow(log(q / p), 2) - pow(log(q / sure), 2)) / 2;
}

static double weighted_term(struct side a, struct side b, double draw)
{
    double p = a.probability;
    double q = b.probability;
    double chance = fmin(fmax(p, q) / fmax(a.threshold, b.threshold), 1);
    if (chance <= draw || p == q)
        return 0;
    return (p > q ? term_of_smaller_q(p, q, chance * b.threshold)
                  : term_of_smaller_p(p, q, chance * a.threshold)) /
           chance;
}

double kl_between(const struct logit_sample *a, const struct logit_sample *b, uint32_t position)
{
    double sum = 0;
    for (size_t i = 0, j = 0; i < a->count || j < b->count;) {
        bool in_a = j == b->count || (i < a->count && a->tokens[i] <= b->tokens[j]);
        bool in_b = i == a->count || (j < b->count && b->tokens[j] <= a->tokens[i]);
        double draw = draw_of_token((uint32_t)(in_a ? a->tokens[i] : b->tokens[j]), position);
        sum += weighted_term(side_of(a, i, in_a, draw), side_of(b, j, in_b, draw), draw);
        i += in_a;
        j += in_b;
    }
    return sum < 0 ? 0 : sum;
}
