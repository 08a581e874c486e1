/* Three tests: of the largest error, of their root mean square, and of a factor that they share.
 *
 * The deviations are upper bounds, so the root mean square of a right kernel's errors is about 1 or
 * less, and the part of it that is one factor is smaller. Few values may lie further out by
 * chance. Each limit allows for that, and is 8 deviations for one value, which a normal error
 * exceeds once in 10^15 tries. */
#include "tool/verify/errors.h"

#include <math.h>

static const double LONE_LIMIT = 8;
static const double MEAN_LIMIT = 1.5;
static const double FACTOR_LIMIT = 0.5;

static double limit_for(double of_many, uint64_t count)
{
    return of_many + (LONE_LIMIT - of_many) / sqrt((double)count);
}

double error_of(double seen, struct estimate expected)
{
    if (!isfinite(expected.value + expected.variance + expected.shift))
        return NAN;
    if (!isfinite(seen))
        return INFINITY;
    double error = seen - expected.value;
    error -= fmin(fmax(error, fmin(expected.shift, 0)), fmax(expected.shift, 0));
    return error / sqrt(expected.variance);
}

double allowed_error(struct estimate expected)
{
    return LONE_LIMIT * sqrt(expected.variance) + fabs(expected.shift);
}

void errors_add(struct errors *errors, double error, struct estimate expected)
{
    double size = expected.value / sqrt(expected.variance);
    if (!isnan(error))
        errors_merge(errors,
                     &(struct errors){1, fabs(error), square(error), error * size, square(size)});
}

void errors_merge(struct errors *errors, const struct errors *more)
{
    errors->count += more->count;
    errors->largest = fmax(errors->largest, more->largest);
    errors->squares += more->squares;
    errors->along += more->along;
    errors->expected_squares += more->expected_squares;
}

double errors_share(const struct errors *errors)
{
    if (errors->count == 0)
        return 0;
    double count = (double)errors->count;
    double mean = sqrt(errors->squares / count) / limit_for(MEAN_LIMIT, errors->count);
    double factor = errors->expected_squares > 0
                        ? fabs(errors->along) / sqrt(errors->expected_squares * count) /
                              limit_for(FACTOR_LIMIT, errors->count)
                        : 0;
    return fmax(errors->largest / LONE_LIMIT, fmax(mean, factor));
}
