/* The shapes and types that PyTorch's profiler notes of an op's inputs, under record_shapes. */
#ifndef TOOL_TRACE_IMPORT_OPERANDS_H
#define TOOL_TRACE_IMPORT_OPERANDS_H

#include "core/torch/cost.h"
#include "tool/base/vector.h"

/* The keys of the two lists. */
#define INPUT_DIMS "Input Dims"
#define INPUT_TYPES "Input type"

struct shaped_op {
    string_builder name;   /* aten::linear(f32[1,18,576], f32[1536,576]) */
    string_builder weight; /* 1536x576, or nothing */
    const char *weight_type;
    size_t weight_input;
    struct shape_event shape;
    struct torch_call call; /* these two hold what that points to */
    struct torch_shape_room room;
};

/* `operands` are the two lists without quotes, on a line each: [[2,3],[]] and
 * [float,Scalar]. `shaped` may be one that was used before, or zeroed. */
void shaped_op_make(struct shaped_op *shaped, struct text op, const char *operands);

#endif
