/* The functions of <sonde/tensor.h>. */
#include <sonde/tensor.h>

#include "core/tensor/accumulator.h"

static sonde_tensor_stats stats_of_values(uint32_t type, const void *values, size_t count)
{
    struct accumulator total = {0};
    if (values)
        accumulator_add(&total, type, values, count);
    return accumulator_finish(&total);
}

sonde_tensor_stats sonde_tensor_stats_f32(const float *values, size_t count)
{
    return stats_of_values(SONDE_F32, values, count);
}

sonde_tensor_stats sonde_tensor_stats_f16(const void *values, size_t count)
{
    return stats_of_values(SONDE_F16, values, count);
}

sonde_tensor_stats sonde_tensor_stats_bf16(const void *values, size_t count)
{
    return stats_of_values(SONDE_BF16, values, count);
}

sonde_tensor_stats sonde_tensor_stats_of(const sonde_tensor *tensor)
{
    if (tensor && tensor->stats)
        return *tensor->stats;
    struct accumulator total = {0};
    accumulator_add_tensor(&total, tensor);
    return accumulator_finish(&total);
}
