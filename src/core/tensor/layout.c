/* Flips, sorts and joins a tensor's axes. */
#include "core/tensor/layout.h"

#include "core/tensor/value.h"

static bool has_values(const sonde_tensor *tensor)
{
    if (!tensor || !tensor->data || !is_value_type(tensor->type) || tensor->rank > SONDE_MAX_RANK)
        return false;
    int64_t size = (int64_t)value_size(tensor->type);
    for (uint32_t i = 0; i < tensor->rank; i++)
        if (tensor->shape[i] <= 0 || __builtin_mul_overflow(size, tensor->shape[i], &size))
            return false;
    return true;
}

static bool has_strides(const sonde_tensor *tensor)
{
    for (uint32_t i = 0; i < tensor->rank; i++)
        if (tensor->strides[i] != 0)
            return true;
    return false;
}

/* Whether the distance between any two values fits an int64_t. */
static bool strides_fit(const sonde_tensor *tensor)
{
    int64_t extent = 0;
    for (uint32_t i = 0; i < tensor->rank; i++) {
        int64_t reach = 0;
        if (__builtin_mul_overflow(tensor->shape[i] - 1, tensor->strides[i], &reach) ||
            reach == INT64_MIN ||
            __builtin_add_overflow(extent, reach < 0 ? -reach : reach, &extent))
            return false;
    }
    return true;
}

static void insert_axis(struct layout *layout, struct axis axis)
{
    if (axis.stride == 0) {
        layout->repeats *= (uint64_t)axis.length;
        return;
    }
    if (axis.stride < 0) {
        layout->data += (axis.length - 1) * axis.stride;
        axis.stride = -axis.stride;
    }
    uint32_t place = layout->rank++;
    for (; place > 0 && layout->axes[place - 1].stride > axis.stride; place--)
        layout->axes[place] = layout->axes[place - 1];
    layout->axes[place] = axis;
}

/* An axis that goes on where the one inside it ends becomes part of that one. */
static void join_axes(struct layout *layout)
{
    struct axis *inner = layout->axes;
    for (uint32_t i = 1; i < layout->rank; i++) {
        struct axis outer = layout->axes[i];
        if (outer.stride - inner->stride == (inner->length - 1) * inner->stride)
            inner->length *= outer.length;
        else
            *++inner = outer;
    }
    layout->rank = (uint32_t)(inner - layout->axes) + 1;
}

bool layout_of(const sonde_tensor *tensor, struct layout *layout)
{
    if (!has_values(tensor) || !strides_fit(tensor))
        return false;
    int64_t packed_stride = (int64_t)value_size(tensor->type);
    /* This first axis stays if the tensor has no other. */
    *layout = (struct layout){.data = tensor->data, .repeats = 1, .axes = {{1, packed_stride}}};
    bool is_strided = has_strides(tensor);
    for (uint32_t i = tensor->rank; i-- > 0;) {
        struct axis axis = {tensor->shape[i], is_strided ? tensor->strides[i] : packed_stride};
        if (axis.length > 1)
            insert_axis(layout, axis);
        packed_stride *= axis.length;
    }
    join_axes(layout);
    return true;
}
