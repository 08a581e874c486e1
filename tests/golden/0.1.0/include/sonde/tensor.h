/* Tensors, and their statistics in one pass. These work whether or not anything records. */
#ifndef SONDE_TENSOR_H
#define SONDE_TENSOR_H

#include <sonde/base.h>

enum {
    SONDE_F32 = 0,
    SONDE_F16 = 1,
    SONDE_BF16 = 2
};

enum {
    SONDE_MAX_RANK = 6
};

/* min, max, mean, std and l2 are of the finite values, and NaN if there are none. */
typedef struct sonde_tensor_stats {
    uint64_t count; /* of all values */
    double min;
    double max;
    double mean;
    double std; /* of the population */
    double l2;
    uint64_t nan_count;
    uint64_t inf_count; /* of both signs */
    uint64_t neg_inf_count;
    uint64_t zero_count;
    uint64_t reserved[6];
} sonde_tensor_stats;

/* A view of memory that stays yours. Start from a zeroed one, or from sonde_matrix(). */
typedef struct sonde_tensor {
    const void *data; /* the first value; NULL to give only the shape */
    uint32_t type;    /* SONDE_F32, SONDE_F16 or SONDE_BF16 */
    uint32_t rank;
    int64_t shape[SONDE_MAX_RANK];   /* outermost first, as in numpy */
    int64_t strides[SONDE_MAX_RANK]; /* in bytes, and may be negative; all 0 if it is contiguous */
    const sonde_tensor_stats *stats; /* in place of `data`, if you have them, as from a GPU */
    const void *reserved[3];
} sonde_tensor;

/* A contiguous one, with a row for each token. */
static inline sonde_tensor sonde_matrix(uint32_t type, const void *data, int64_t rows,
                                        int64_t columns)
{
    sonde_tensor tensor = {data, type, 2, {rows, columns}, {0}, NULL, {NULL}};
    return tensor;
}

static inline sonde_tensor_stats sonde_no_stats_(void)
{
    const double none = __builtin_nan("");
    sonde_tensor_stats stats = {0, none, none, none, none, none, 0, 0, 0, 0, {0}};
    return stats;
}

SONDE_DECLARATIONS_BEGIN

SONDE_API sonde_tensor_stats sonde_tensor_stats_f32(const float *values, size_t count)
    SONDE_OR(sonde_no_stats_());
SONDE_API sonde_tensor_stats sonde_tensor_stats_f16(const void *values, size_t count)
    SONDE_OR(sonde_no_stats_());
SONDE_API sonde_tensor_stats sonde_tensor_stats_bf16(const void *values, size_t count)
    SONDE_OR(sonde_no_stats_());

/* Of any layout. A tensor without data, or with an unknown type or rank, has a count of 0. */
SONDE_API sonde_tensor_stats sonde_tensor_stats_of(const sonde_tensor *tensor)
    SONDE_OR(sonde_no_stats_());

SONDE_DECLARATIONS_END

#endif
