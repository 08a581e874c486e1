/* Adds a tensor of any layout to an accumulator, as runs of contiguous values. */
#include "core/tensor/accumulator.h"
#include "core/tensor/float_mode.h"
#include "core/tensor/layout.h"
#include "core/tensor/path.h"
#include "core/tensor/value.h"

enum {
    /* Short rows and scattered values are copied together first, into this much of the stack. */
    GATHERED_BYTES = 2048,
    /* From this size, a row costs less to merge than to copy. */
    LONG_ROW_BYTES = 1024
};

struct walk {
    const struct tensor_path *path;
    uint32_t type;
    struct accumulator total;
    size_t gathered_count;
    char gathered[GATHERED_BYTES];
};

static void add_gathered(struct walk *walk)
{
    walk->path->add(&walk->total, walk->type, walk->gathered, walk->gathered_count);
    walk->gathered_count = 0;
}

static void gather(char *target, const char *source, size_t count, size_t size, size_t stride)
{
    if (stride == size) {
        memcpy(target, source, count * size);
    } else if (size == 4) { /* a constant size makes each copy one instruction */
        for (size_t i = 0; i < count; i++)
            memcpy(target + i * 4, source + i * stride, 4);
    } else {
        for (size_t i = 0; i < count; i++)
            memcpy(target + i * 2, source + i * stride, 2);
    }
}

static void add_row(struct walk *walk, const char *row, size_t length, size_t stride)
{
    size_t size = value_size(walk->type);
    if (stride == size && length * size >= LONG_ROW_BYTES) {
        walk->path->add(&walk->total, walk->type, row, length);
        return;
    }
    size_t capacity = GATHERED_BYTES / size;
    for (size_t done = 0; done < length;) {
        size_t taken = MIN(length - done, capacity - walk->gathered_count);
        gather(walk->gathered + walk->gathered_count * size, row + done * stride, taken, size,
               stride);
        done += taken;
        walk->gathered_count += taken;
        if (walk->gathered_count == capacity)
            add_gathered(walk);
    }
}

/* Counts `position` up like an odometer. Returns NULL after the last row. */
static const char *next_row(const struct layout *layout, const char *row, int64_t *position)
{
    for (uint32_t i = 1; i < layout->rank; i++) {
        struct axis axis = layout->axes[i];
        if (++position[i] < axis.length)
            return row + axis.stride;
        position[i] = 0;
        row -= (axis.length - 1) * axis.stride;
    }
    return NULL;
}

static void repeat(struct accumulator *total, uint64_t times)
{
    total->finite_count *= times;
    total->nan_count *= times;
    total->inf_count *= times;
    total->neg_inf_count *= times;
    total->zero_count *= times;
    total->sum *= (double)times;
    total->spread *= (double)times;
}

void accumulator_add_tensor(struct accumulator *total, const sonde_tensor *tensor)
{
    struct layout layout;
    if (!layout_of(tensor, &layout))
        return;
    struct walk walk; /* no initialiser, which would clear the buffer */
    walk.path = tensor_fastest_path();
    walk.type = tensor->type;
    walk.total = (struct accumulator){0};
    walk.gathered_count = 0;

    struct float_mode theirs = float_mode_enter();
    int64_t position[SONDE_MAX_RANK] = {0};
    for (const char *row = layout.data; row; row = next_row(&layout, row, position))
        add_row(&walk, row, (size_t)layout.axes[0].length, (size_t)layout.axes[0].stride);
    add_gathered(&walk);
    repeat(&walk.total, layout.repeats);
    accumulator_combine(total, &walk.total);
    float_mode_leave(theirs, total);
}
