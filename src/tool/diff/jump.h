/* Tells a fault from noise.
 *
 * Between two healthy runs nearly every tensor differs, and the error grows from layer to layer.
 * What marks a fault is a jump: an error far above all before it, and above what the op's own
 * rounding can add. */
#ifndef TOOL_DIFF_JUMP_H
#define TOOL_DIFF_JUMP_H

#include "tool/diff/mismatches.h"
#include "tool/diff/noise.h"

struct yardstick {
    double tolerance;              /* if above 0, any larger error is a jump, and no other */
    const struct errors *baseline; /* between A and a healthy run, or NULL */
    bool ignores_weights;
    const struct mismatches *mismatches; /* may be NULL */
};

struct jump {
    const struct shared_tensor *tensor; /* NULL for none */
    const struct pair *at;              /* the first position that shows it */
    double before;
    double after;
    double gain;      /* B's size over A's if that is what gave it away, else 0 */
    double closeness; /* with no jump: the largest error over what was allowed, */
    const struct shared_tensor *closest;     /* and where; may be NULL */
    const struct mismatch *mismatch;         /* its cause, or NULL, */
    const struct graph_node *given_mismatch; /* and the op that this changes */
    bool is_within_noise;                    /* only the mismatch gave it away */
    struct stretch in_a;                     /* what leads to the tensor, and is not compared */
    struct stretch in_b;
};

struct jump find_jump(const struct run *a, const struct run *b, const struct errors *errors,
                      struct yardstick yardstick);

/* Of the two, the one that is not a whole step. */
static inline const struct graph_node *finer_of(const struct graph_node *a,
                                                const struct graph_node *b)
{
    return b->backend.size > 0 || a->backend.size == 0 ? b : a;
}

/* Whether both are the same op, and were given other parameters. */
bool parameters_differ(const struct graph_node *a, const struct graph_node *b);

/* Whether both runs hashed this weight, in one type, and the hashes differ. */
bool weight_differs(const struct run *a, const struct run *b, struct text name);

#endif
