/* A smaller case, cut out of a larger one. */
#ifndef TOOL_REPLAY_CUT_H
#define TOOL_REPLAY_CUT_H

#include "tool/verify/case.h"

/* What is kept of one axis. */
struct stretch {
    int64_t first;
    int64_t length;
};

struct cut {
    struct stretch kept[CASE_MAX_TENSORS][VERIFY_DIMENSIONS];
};

/* One that keeps everything. */
struct cut cut_of_all(const struct graph *graph);

/* The stretches must lie within their axes, and hold whole blocks. The result need not fit its
 * ops. */
struct op_case *case_cut(const struct op_case *whole, const struct cut *cut);

/* Axes that can only be cut together. */
struct dimension {
    VECTOR(size_t) axes; /* each is a tensor's index times VERIFY_DIMENSIONS, plus its axis */
    int64_t unit;        /* of its lengths */
};

typedef VECTOR(struct dimension) dimensions;

/* Those along which a case that fits its ops may be cut, the outermost first. */
dimensions case_dimensions(const struct op_case *op_case);

struct stretch cut_along(const struct cut *cut, const struct dimension *dimension);
void cut_to(struct cut *cut, const struct dimension *dimension, struct stretch stretch);

#endif
