/* Tells a fault from noise.
 *
 * Between two healthy runs nearly every tensor differs, and the error grows from layer to layer.
 * What marks a fault is a jump: an error far above all before it, and above what the op's own
 * rounding can add. */
#ifndef TOOL_DIFF_JUMP_H
#define TOOL_DIFF_JUMP_H

#include "tool/diff/stretch.h"

struct yardstick {
    double tolerance;              /* if above 0, any larger error is a jump, and no other */
    const struct errors *baseline; /* between A and a healthy run, or NULL */
    bool ignores_weights;
};

struct jump {
    const struct shared_tensor *tensor; /* NULL for none */
    const struct pair *at;              /* the first position that shows it */
    double before;
    double after;
    double allowed;
    double gain;         /* B's size over A's if that is what gave it away, else 0 */
    double closeness;    /* with no jump: the largest error over what was allowed */
    struct stretch in_a; /* what leads to the tensor, and is not compared */
    struct stretch in_b;
};

struct jump find_jump(const struct run *a, const struct run *b, const struct errors *errors,
                      struct yardstick yardstick);

/* The relative error that the types of two runs allow in their logits. */
double noise_of_logits(const struct run *a, const struct run *b);

/* Whether both are the same op, and were given other parameters. */
bool parameters_differ(const struct graph_node *a, const struct graph_node *b);

/* Whether both runs hashed this weight, in one type, and the hashes differ. */
bool weight_differs(const struct run *a, const struct run *b, struct text name);

#endif
