/* Keeps the best values so far in a heap, and skips the values that cannot beat its worst. */
#include "core/tensor/top.h"

#include "core/tensor/accumulator.h"
#include "core/tensor/float_mode.h"
#include "core/tensor/layout.h"
#include "core/tensor/path.h"
#include "core/tensor/value.h"

struct row {
    const char *data;
    uint32_t type;
    int64_t length;
    int64_t stride;
};

static struct ranked entry_at(const struct row *row, int64_t index)
{
    return (struct ranked){index, value_at(row->type, row->data + index * row->stride)};
}

static bool is_contiguous(const struct row *row)
{
    return row->stride == (int64_t)value_size(row->type);
}

/* The first index from `index` on whose value is above `threshold`, or `end`. */
static int64_t next_above(const struct row *row, int64_t index, int64_t end, float threshold)
{
    if (is_contiguous(row)) {
        const char *rest = row->data + index * row->stride;
        size_t count = (size_t)(end - index);
        return index +
               (int64_t)tensor_fastest_path()->find_above(row->type, rest, count, threshold);
    }
    while (index < end && !(entry_at(row, index).value > threshold))
        index++;
    return index;
}

static bool is_worse(struct ranked a, struct ranked b)
{
    return a.value < b.value || (a.value == b.value && a.index > b.index);
}

/* Puts `entry` at `place` or below it, so that no entry is worse than its parent. */
static void sink(struct ranked *heap, size_t count, size_t place, struct ranked entry)
{
    for (size_t child = 2 * place + 1; child < count; child = 2 * place + 1) {
        if (child + 1 < count && is_worse(heap[child + 1], heap[child]))
            child++;
        if (!is_worse(heap[child], entry))
            break;
        heap[place] = heap[child];
        place = child;
    }
    heap[place] = entry;
}

/* A later value that only equals the worst loses the tie. */
static void search(const struct row *row, int64_t index, int64_t end, struct ranked *heap,
                   size_t count)
{
    while (count > 0 && index < end && (index = next_above(row, index, end, heap->value)) < end)
        sink(heap, count, 0, entry_at(row, index++));
}

/* A block is searched while it is in the first-level cache, and only if its statistics say that it
 * has a value for the heap. The values before `first` have been offered to that already. */
static void add_and_search(const struct row *row, int64_t first, struct ranked *heap, size_t count,
                           struct accumulator *total)
{
    for (int64_t start = 0; start < row->length; start += TENSOR_BLOCK) {
        int64_t end = MIN(start + TENSOR_BLOCK, row->length);
        struct accumulator block = {0};
        tensor_fastest_path()->add(&block, row->type, row->data + start * row->stride,
                                   (size_t)(end - start));
        accumulator_combine(total, &block);
        if (count > 0 && (block.max > heap->value || block.inf_count > block.neg_inf_count))
            search(row, MAX(start, first), end, heap, count);
    }
}

/* `total` may be NULL, and must be unless the row is contiguous. */
static size_t select_top(const struct row *row, struct ranked *top, size_t most,
                         struct accumulator *total)
{
    size_t count = 0;
    int64_t index = 0;
    for (; index < row->length && count < most; index++) {
        struct ranked entry = entry_at(row, index);
        if (!__builtin_isnan(entry.value))
            top[count++] = entry;
    }
    for (size_t place = count / 2; place-- > 0;)
        sink(top, count, place, top[place]);

    if (total)
        add_and_search(row, index, top, count, total);
    else
        search(row, index, row->length, top, count);

    for (size_t left = count; left > 1; left--) {
        struct ranked worst = top[0];
        sink(top, left - 1, 0, top[left - 1]);
        top[left - 1] = worst;
    }
    return count;
}

size_t tensor_top_and_add(const sonde_tensor *row, struct ranked *top, size_t most,
                          struct accumulator *total)
{
    struct layout layout;
    if (!layout_of(row, &layout) || row->rank != 1)
        return 0;
    int64_t stride = row->strides[0] ? row->strides[0] : (int64_t)value_size(row->type);
    struct row values = {row->data, row->type, row->shape[0], stride};
    if (total && !is_contiguous(&values))
        accumulator_add_tensor(total, row);
    struct float_mode theirs = float_mode_enter();
    size_t count = select_top(&values, top, most, is_contiguous(&values) ? total : NULL);
    float_mode_leave(theirs, top);
    return count;
}

size_t tensor_top(const sonde_tensor *row, struct ranked *top, size_t most)
{
    return tensor_top_and_add(row, top, most, NULL);
}
