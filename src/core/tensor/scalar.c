/* The plain loops: the reference for the vector paths, which also leave their last values to it. */
#include "core/tensor/accumulator.h"
#include "core/tensor/path.h"
#include "core/tensor/value.h"

static struct accumulator measure_block(uint32_t type, const char *values, size_t count)
{
    size_t size = value_size(type);
    struct accumulator block = {.min = __builtin_inf(), .max = -__builtin_inf()};
    for (size_t i = 0; i < count; i++) {
        double value = value_at(type, values + i * size);
        if (__builtin_isnan(value)) {
            block.nan_count++;
        } else if (__builtin_isinf(value)) {
            block.inf_count++;
            block.neg_inf_count += value < 0;
        } else {
            block.finite_count++;
            block.zero_count += value == 0;
            block.min = MIN(block.min, value);
            block.max = MAX(block.max, value);
            block.sum += value;
        }
    }
    if (block.finite_count == 0)
        return block;
    double mean = block.sum / (double)block.finite_count;
    for (size_t i = 0; i < count; i++) {
        double value = value_at(type, values + i * size);
        if (__builtin_isfinite(value))
            block.spread += (value - mean) * (value - mean);
    }
    return block;
}

static void add(struct accumulator *total, uint32_t type, const char *values, size_t count)
{
    for (size_t done = 0; done < count; done += TENSOR_BLOCK) {
        struct accumulator block =
            measure_block(type, values + done * value_size(type), MIN(count - done, TENSOR_BLOCK));
        accumulator_combine(total, &block);
    }
}

static size_t find_above(uint32_t type, const char *values, size_t count, float threshold)
{
    for (size_t i = 0; i < count; i++)
        if (value_at(type, values + i * value_size(type)) > threshold)
            return i;
    return count;
}

const struct tensor_path tensor_scalar_path = {"scalar", NULL, add, find_above};
