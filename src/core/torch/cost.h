/* The FLOPs and bytes of PyTorch's ops, and their shapes as a trace holds them. */
#ifndef CORE_TORCH_COST_H
#define CORE_TORCH_COST_H

#include "core/format/events.h"

enum {
    TORCH_DIMENSIONS = 4,
    TORCH_MOST_INPUTS = 6
};

struct torch_tensor {
    int64_t shape[TORCH_DIMENSIONS]; /* innermost first, with -1 for those that it lacks */
    int64_t type;                    /* as c10::ScalarType numbers them */
};

/* One run of an op. `inputs` are the tensors among its arguments, in order. */
struct torch_call {
    struct torch_tensor inputs[TORCH_MOST_INPUTS];
    size_t input_count;
    struct torch_tensor output; /* the first */
    bool has_output;
    bool is_view; /* the output is an input's memory, and nothing was written */
};

/* `sizes` are outermost first. Outer dimensions beyond the fourth are multiplied into it. */
static inline struct torch_tensor torch_tensor_of(int64_t type, const int64_t *sizes, size_t rank)
{
    struct torch_tensor tensor = {{-1, -1, -1, -1}, type};
    for (size_t i = 0; i < rank; i++) {
        uint64_t size = (uint64_t)sizes[rank - 1 - i];
        int64_t *place = &tensor.shape[MIN(i, (size_t)TORCH_DIMENSIONS - 1)];
        *place = (int64_t)(i < TORCH_DIMENSIONS ? size : size * (uint64_t)*place);
    }
    return tensor;
}

/* "f32" for the number of torch.float32, and "" for one that is not known. */
const char *torch_type_name(int64_t type);

/* UNKNOWN if its type is. */
int64_t torch_bytes(const struct torch_tensor *tensor);
int64_t torch_elements(const struct torch_tensor *tensor);

/* Holds what a shape event points to. */
struct torch_shape_room {
    char types[TORCH_MOST_INPUTS * sizeof "bool "];
    int64_t shapes[TORCH_MOST_INPUTS * TORCH_DIMENSIONS];
};

/* For an op such as "aten::linear". Without an output, only those of products are known. The
 * event's `parameters` and `weight_bytes` are UNKNOWN. */
struct shape_event torch_shape_event(const char *op, const struct torch_call *call,
                                     struct torch_shape_room *room);

#endif
