/* One part of a row, as it is expected and as the kernel gave it. */
#ifndef TOOL_VERIFY_COMPARISON_H
#define TOOL_VERIFY_COMPARISON_H

#include "tool/verify/errors.h"
#include "tool/verify/reference.h"
#include "tool/verify/sample.h"

struct comparison {
    struct row_part part;
    const char *problem; /* why it could not be made, or NULL */
    struct estimate *expected;
    double *seen;
    struct errors errors;
    double share; /* of the allowed error */
};

typedef VECTOR(struct comparison) comparisons;

struct comparison compare_part(struct reference *reference, struct row_part part);
void comparison_release(struct comparison *comparison);

/* The share of the allowed error that `seen` would have, if `factor` times these were expected. */
double share_against(const struct comparison *comparison, const double *seen, double factor);

#endif
