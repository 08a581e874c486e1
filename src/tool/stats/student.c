/* Student's t, through the incomplete beta function. */
#include "tool/stats/student.h"

#include <math.h>

enum {
    MOST_TERMS = 10000,
    HALVINGS = 100
};

/* Not lgamma(), which stores a sign in a variable that all threads share. */
double log_beta(double a, double b)
{
    int sign = 0;
    return lgamma_r(a, &sign) + lgamma_r(b, &sign) - lgamma_r(a + b, &sign);
}

/* The regularised function, as the continued fraction of DLMF 8.17.22. It converges quickly for an
 * `x` below the distribution's mean. */
static double beta_below_mean(double x, double a, double b)
{
    double value = 1;
    double numerators = 1; /* the ratios of successive ones, as in Lentz's method */
    double denominators = 0;
    for (int term = 1; term <= MOST_TERMS; term++) {
        double m = floor(term / 2.0);
        double part = term % 2 ? -(a + m) * (a + b + m) : m * (b - m);
        part *= x / ((a + term - 1) * (a + term));
        numerators = 1 + part / numerators;
        denominators = 1 / (1 + part * denominators);
        value *= numerators * denominators;
        if (fabs(numerators * denominators - 1) < 1e-15)
            break;
    }
    return exp(a * log(x) + b * log1p(-x) - log_beta(a, b)) / (a * value);
}

double student_tail(double t, double freedom)
{
    double a = freedom / 2;
    double x = freedom / (freedom + t * t);
    double both_tails = x < (a + 1) / (a + 2.5)
                            ? beta_below_mean(x, a, 0.5)
                            : 1 - beta_below_mean(t * t / (freedom + t * t), 0.5, a);
    return t > 0 ? both_tails / 2 : 1 - both_tails / 2;
}

double student_quantile(double tail, double freedom)
{
    double low = 0;
    double high = 1;
    while (student_tail(high, freedom) > tail)
        high *= 2;
    for (int i = 0; i < HALVINGS && high - low > 1e-13 * high; i++) {
        double middle = (low + high) / 2;
        *(student_tail(middle, freedom) > tail ? &low : &high) = middle;
    }
    return high;
}
