/* The operations that lead to a tensor and are not compared themselves.
 *
 * A fault in any of them first shows in that tensor, and so does their noise. */
#ifndef TOOL_DIFF_STRETCH_H
#define TOOL_DIFF_STRETCH_H

#include "tool/diff/errors.h"

/* In one run. */
struct stretch {
    bool is_known;                           /* the trace says what these operations read */
    VECTOR(const struct graph_node *) nodes; /* in the order of the graph */
};

struct stretches;

struct stretches *stretches_of(const struct run *run, const struct errors *errors, bool is_a);

/* `row` is one of that run's. */
struct stretch stretch_before(const struct stretches *stretches, const struct row *row);

#endif
