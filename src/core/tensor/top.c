/* Keeps the best values so far in a heap, and skips the values that cannot beat its worst. */
#include "core/tensor/top.h"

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

/* The first index from `index` on whose value is above `threshold`, or the row's length. */
static int64_t next_above(const struct row *row, int64_t index, float threshold)
{
    if (row->stride == (int64_t)value_size(row->type)) {
        const char *rest = row->data + index * row->stride;
        size_t count = (size_t)(row->length - index);
        return index +
               (int64_t)tensor_fastest_path()->find_above(row->type, rest, count, threshold);
    }
    while (index < row->length && !(entry_at(row, index).value > threshold))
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

static size_t select_top(const struct row *row, struct ranked *top, size_t most)
{
    size_t count = 0;
    int64_t index = 0;
    for (; index < row->length && count < most; index++) {
        struct ranked entry = entry_at(row, index);
        if (!__builtin_isnan(entry.value))
            top[count++] = entry;
    }
    if (count == 0)
        return 0;
    for (size_t place = count / 2; place-- > 0;)
        sink(top, count, place, top[place]);

    /* A later value that only equals the worst loses the tie. */
    while ((index = next_above(row, index, top[0].value)) < row->length)
        sink(top, count, 0, entry_at(row, index++));

    for (size_t last = count - 1; last > 0; last--) {
        struct ranked worst = top[0];
        sink(top, last, 0, top[last]);
        top[last] = worst;
    }
    return count;
}

size_t tensor_top(const sonde_tensor *row, struct ranked *top, size_t most)
{
    struct layout layout;
    if (!layout_of(row, &layout) || row->rank != 1)
        return 0;
    int64_t stride = row->strides[0] ? row->strides[0] : (int64_t)value_size(row->type);
    struct float_mode theirs = float_mode_enter();
    size_t count =
        select_top(&(struct row){row->data, row->type, row->shape[0], stride}, top, most);
    float_mode_leave(theirs, top);
    return count;
}
