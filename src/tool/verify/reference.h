/* Computes parts of a node in f64, with the error that a right kernel may have. */
#ifndef TOOL_VERIFY_REFERENCE_H
#define TOOL_VERIFY_REFERENCE_H

#include <math.h>

#include "core/tensor/value.h"
#include "tool/verify/operands.h"
#include "tool/verify/rounding.h"

/* What a wrong kernel may have done. The reference does the same, to try that explanation. */
struct mistake {
    int64_t terms_left_out; /* at the end of each of a product's sums */
    bool shows_earlier;     /* attention sees the cells before those that the mask shows, */
    int64_t later_shown;    /* or so many after them, */
    int64_t last_tile;      /* or it misses those of the last tile of this length */
};

struct reference {
    struct operands operands;
    const struct mistake *mistake; /* or NULL */
};

/* A value that says nothing of the kernel, as that of an input which is not finite, is NaN. */
typedef void op_function(struct reference *reference, const struct tensor *node, struct cells cells,
                         struct estimate *out);

struct op {
    const char *name; /* NULL ends a list */
    op_function *compute;
    uint8_t needed_sources;
    uint8_t known_sources;
    uint8_t known_parameters; /* a later ggml may add more, which change the result */
    /* How many values of its inputs go into one of its own. NULL for a few. */
    int64_t (*terms)(const struct graph *graph, const struct tensor *node);
    /* Puts what the kernel gave in the terms of `compute`. NULL where those are its own. */
    void (*read_result)(struct reference *reference, const struct tensor *node, struct cells cells,
                        double *out);
    /* Whether a right kernel may read an input that `compute` skips, and that is not finite. It is
     * asked only of values that look wrong. May be NULL. */
    bool (*is_spoiled)(struct reference *reference, const struct tensor *node, struct cells cells);
};

/* NULL if there is no reference for it. */
const struct op *op_of(const struct tensor *node);

/* Why the reference would not hold for this node, as the end of a sentence; or NULL. */
const char *reference_obstacle(const struct graph *graph, const struct tensor *node);

/* The tensor whose rows and columns a node is computed by: itself, but for SET_ROWS. */
const struct tensor *extent_of(const struct graph *graph, const struct tensor *node);

/* How many columns of a row are sure to be written. */
int64_t columns_of(const struct graph *graph, const struct tensor *node);

struct cells cells_in_row(const struct tensor *tensor, int64_t row, int64_t first, int64_t count);

/* These two are for a node of the group. */
void expected_values(struct reference *reference, const struct tensor *node, struct cells cells,
                     struct estimate *out);
void seen_values(struct reference *reference, const struct tensor *node, struct cells cells,
                 double *out);

/* The rest is for the files of ops/. */

extern const struct op elementwise_ops[], copy_ops[], row_ops[], rope_ops[], product_ops[],
    attention_ops[], image_ops[];

static inline const struct tensor *operand(const struct reference *reference,
                                           const struct tensor *node, int place)
{
    return source_of(reference->operands.graph, node, place);
}

static inline double real_parameter(const struct tensor *node, int place)
{
    return float_of_bits((uint32_t)node->parameters[place]);
}

/* The same rows, from another column on. */
static inline struct cells with_columns(struct cells cells, int64_t first, int64_t count)
{
    cells.at[0] = first;
    cells.count = count;
    return cells;
}

/* Of any tensor: as it is stored, or as it is expected if the group makes it. */
void read_estimates(struct reference *reference, const struct tensor *tensor, struct cells cells,
                    struct estimate *out);
void read_floats(struct reference *reference, const struct tensor *tensor, struct cells cells,
                 float *out);
struct estimate estimate_at(struct reference *reference, const struct tensor *tensor, int64_t i0,
                            int64_t i1, int64_t i2, int64_t i3);

/* What the node's memory holds. */
void stored_result(struct reference *reference, const struct tensor *node, struct cells cells,
                   double *out);

/* read_estimates(), for a tensor that is repeated along each axis as often as it takes. */
void read_repeated(struct reference *reference, const struct tensor *tensor, struct cells cells,
                   struct estimate *out);

/* The row that the cells lie in. The result is for release(). */
struct estimate *whole_row(struct reference *reference, const struct tensor *tensor,
                           struct cells cells);

#endif
