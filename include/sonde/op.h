/* The operations inside an engine's steps, for the ops and layers views. See docs/engines.md. */
#ifndef SONDE_OP_H
#define SONDE_OP_H

#include <sonde/span.h>
#include <sonde/tensor.h>

/* Zero it, set `size`, and fill in what you know. */
typedef struct sonde_op_info {
    size_t size;
    const char *op; /* "MUL_MAT", or a building block: "QKV" */
    int64_t layer;  /* -1 for none: 0 is the first */
    const char *weight;
    const char *weight_type;
    const char *name; /* of its output */
    const char *backend;
    const sonde_tensor *output;
    const sonde_tensor *input;
    int64_t flops; /* 0 if unknown */
    int64_t bytes;
    int64_t parameters; /* of its weight */
    int64_t weight_bytes;
    /* For sonde_op_values(): the names of all tensors that it reads, weights aside, and then NULL.
     * Each stands for the batch's latest tensor of that name. */
    const char *const *inputs;
    /* For sonde_op_values(), of a router whose `output` is its f32 scores: for each row, the
     * indexes of all experts, best first. They are recorded in place of the values. */
    const int32_t *ranking;
} sonde_op_info;

SONDE_DECLARATIONS_BEGIN

/* An operation lasts until SONDE_END(), or until the next one takes its place. They do not nest. */
SONDE_API void sonde_op_begin(const sonde_op_info *info) SONDE_OR();
SONDE_API void sonde_op_next(const sonde_op_info *info) SONDE_OR();

/* Whether `sonde record --tensors` is at work. */
SONDE_API bool sonde_values_wanted(void) SONDE_OR(false);

/* Under --tensors, records the values of `info->output`, which has a row for each token of the open
 * batch, or for the last ones. The outputs of steps are recorded without this. With `inputs`
 * and no `output`, it tells of an operation whose values you cannot give. */
SONDE_API void sonde_op_values(const sonde_op_info *info) SONDE_OR();

SONDE_DECLARATIONS_END

#endif
