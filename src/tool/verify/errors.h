/* Decides whether errors are more than rounding explains. */
#ifndef TOOL_VERIFY_ERRORS_H
#define TOOL_VERIFY_ERRORS_H

#include "tool/verify/rounding.h"

/* In deviations of the rounding noise. It is 0 within the estimate's shift, infinite for a value
 * that is not finite, and NaN if the estimate says nothing. */
double error_of(double seen, struct estimate expected);

/* The largest error that one value may have, in its own units. */
double allowed_error(struct estimate expected);

/* Sums over some values. */
struct errors {
    uint64_t count;
    double largest;
    double squares;
    double along; /* errors times expected values, both in deviations */
    double expected_squares;
};

void errors_add(struct errors *errors, double error, struct estimate expected);
void errors_merge(struct errors *errors, const struct errors *more);

/* Their size over what is allowed. Above 1 they are wrong. */
double errors_share(const struct errors *errors);

#endif
