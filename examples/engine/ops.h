/* The arithmetic of a Llama. Each function is one operation in Sonde's ops and layers views. */
#ifndef ENGINE_OPS_H
#define ENGINE_OPS_H

#include "model.h"

/* A row for each token. */
struct matrix {
    const char *name;
    float *values;
    size_t rows;
    size_t columns;
};

/* Where in a pass an operation is. */
struct place {
    const struct model *model;
    int layer;       /* or SONDE_NO_LAYER */
    size_t position; /* of the first row's token */
    float *scratch;  /* for a row of any weight, or for a score at each position */
};

static inline float *row_of(struct matrix matrix, size_t row)
{
    return matrix.values + row * matrix.columns;
}

static inline sonde_tensor tensor_of(struct matrix matrix)
{
    return sonde_matrix(SONDE_F32, matrix.values, (int64_t)matrix.rows, (int64_t)matrix.columns);
}

void look_up(const struct place *at, struct matrix out, const struct weight *table,
             const int32_t *tokens);
void normalize(const struct place *at, struct matrix out, const struct weight *gain,
               struct matrix in);
void multiply(const struct place *at, struct matrix out, const struct weight *weight,
              struct matrix in);
void rotate(const struct place *at, struct matrix heads);

/* `keys` and `values` have a row for each position, up to that of the last query. */
void attend(const struct place *at, struct matrix out, struct matrix queries, struct matrix keys,
            struct matrix values);

/* gate = SiLU(gate) * up */
void activate(const struct place *at, struct matrix gate, struct matrix up);
void add(const struct place *at, struct matrix sum, struct matrix term);

/* Not an operation by itself. */
void softmax(float *values, size_t count);

#endif
