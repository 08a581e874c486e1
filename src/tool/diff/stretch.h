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

/* A tensor, with what leads to it in both runs. */
struct approach {
    const struct shared_tensor *tensor;
    struct stretch in_a;
    struct stretch in_b;
};

/* Whether the tensor's op is of this kind on either side, or one that leads to it uncompared. */
bool involves(const struct approach *approach, bool (*test)(const struct graph_node *));

/* Such a kind: any part of attention. */
bool attends(const struct graph_node *node);

typedef VECTOR(const struct shared_tensor *) tensor_list;

struct stretches;

struct stretches *stretches_of(const struct run *run, const struct errors *errors, bool is_a);

/* `row` is one of that run's. */
struct stretch stretch_before(const struct stretches *stretches, const struct row *row);

/* The compared tensors that a row is made from, each as often as it is read. None unless every op
 * on the way, and the row's own, only passes errors on. */
tensor_list sources_of(const struct stretches *stretches, const struct row *row);

#endif
