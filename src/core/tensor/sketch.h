/* A row of a tensor in a hundred bytes: its statistics, a checksum, and a sketch.
 *
 * Statistics cannot see a permutation or a wrong rotation. A sketch can: value i is added to sum
 * i % 32 with a fixed pseudo-random sign. The distance between two sketches then estimates the
 * distance between the rows. docs/format.md fixes the signs, since traces are compared by them. */
#ifndef CORE_TENSOR_SKETCH_H
#define CORE_TENSOR_SKETCH_H

#include <sonde/tensor.h>

#include "core/common.h"

enum {
    SKETCH_SIZE = 32
};

struct row_summary {
    uint64_t count;
    uint64_t nan_count;
    uint64_t inf_count; /* of both signs */
    uint64_t neg_inf_count;
    float min; /* these five are of the finite values */
    float max;
    float mean;
    float std;
    float l2;
    uint32_t checksum;
    bool has_sketch; /* unless a value or a sum is not finite */
    float unit;
    int16_t sketch[SKETCH_SIZE]; /* in units */
};

/* All of the tensor is the row, in the order of its indexes. It must be well formed. */
void summarize_row(const sonde_tensor *row, struct row_summary *summary);

/* Copies up to `most` of its values from index `first` on, as floats. Returns how many. */
size_t row_values(const sonde_tensor *row, size_t first, float *out, size_t most);

#endif
