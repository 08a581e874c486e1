/* Holds a group's results against a computation in f64 from the inputs that it really had. */
#ifndef TOOL_VERIFY_CHECK_H
#define TOOL_VERIFY_CHECK_H

#include "tool/verify/pattern.h"

/* In the error of one value, `allowed` is the most that rounding can explain. */
struct compared_value {
    size_t node;
    int64_t row;
    int64_t column;
    double seen;
    double expected;
    double allowed;
};

struct verdict {
    const char *obstacle;    /* why nothing could be checked, or NULL */
    uint64_t values;         /* that were compared. Those of inputs that are not finite are not. */
    double share_of_allowed; /* the error over what is allowed; above 1 the group is wrong */
    struct compared_value worst;
};

static inline bool verdict_is_wrong(const struct verdict *verdict)
{
    return verdict->share_of_allowed > 1;
}

/* Why the group cannot be checked, as the end of a sentence; or NULL. */
const char *check_obstacle(const struct graph *graph, struct group group);

/* Before the group runs: keeps what it will write over. Parts out of bounds are left out. */
struct check *check_begin(const struct graph *graph, struct group group, row_parts parts);

/* After it has run. All that follows needs this. */
struct verdict check_finish(struct check *check);

/* Of a wrong group. It compares more values for that. */
struct pattern check_pattern(struct check *check);

/* A wrong group's evidence, for a case file. */

struct evidence {
    row_parts parts;                      /* the worst, and the very worst first */
    VECTOR(struct compared_value) values; /* all of those parts */
    byte_ranges ranges;                   /* all that they are computed from; sorted and apart */
};

/* Takes parts while their ranges fit into `bytes`, but at least one. */
struct evidence check_evidence(struct check *check, uint64_t bytes);

/* Any bytes of an input as they were before the group ran, and a weight's from the file. False if
 * they are gone, which those of the evidence never are. */
bool check_input_bytes(struct check *check, struct byte_range range, void *out);

#endif
