/* What a program and its verifier share. */
#include "core/verify/protocol.h"

uint64_t tensor_size(const struct tensor *tensor)
{
    uint64_t size = tensor->block_size;
    for (int axis = 0; axis < VERIFY_DIMENSIONS; axis++) {
        uint64_t steps = (uint64_t)tensor->shape[axis] / (axis == 0 ? tensor->block_length : 1);
        if (steps == 0)
            return 0;
        size += (steps - 1) * tensor->strides[axis];
    }
    return size;
}
