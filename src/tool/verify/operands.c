/* Turns the bytes of a group's tensors into values. */
#include "tool/verify/operands.h"

#include "tool/verify/types.h"

enum {
    BYTES_AT_ONCE = 4096,
    VALUES_AT_ONCE = 1024 /* and no block has more */
};

/* Whether the group writes over some of the tensor's memory. */
static bool is_overwritten(const struct graph *graph, struct group group,
                           const struct tensor *tensor)
{
    group_each (node, graph, group) {
        if (tensors_overlap(node, owner_of(graph, tensor)))
            return true;
    }
    return false;
}

bool overwrites_an_input(const struct graph *graph, struct group group)
{
    group_each (node, graph, group) {
        for (int i = 0; i < VERIFY_SOURCES; i++) {
            const struct tensor *source = source_of(graph, node, i);
            if (source && !group_has(graph, group, producer_of(graph, source)) &&
                is_overwritten(graph, group, source))
                return true;
        }
    }
    return false;
}

bool cells_fit(const struct tensor *tensor, struct cells cells)
{
    for (int axis = 0; axis < VERIFY_DIMENSIONS; axis++) {
        if (cells.at[axis] < 0 || cells.at[axis] >= tensor->shape[axis])
            return false;
    }
    return cells.count >= 0 && cells.count <= tensor->shape[0] - cells.at[0];
}

uint64_t offset_of(const struct tensor *tensor, const int64_t at[VERIFY_DIMENSIONS])
{
    uint64_t offset = tensor->viewed == NO_TENSOR ? 0 : tensor->view_offset;
    for (int axis = 0; axis < VERIFY_DIMENSIONS; axis++)
        offset +=
            (uint64_t)at[axis] / (axis == 0 ? tensor->block_length : 1) * tensor->strides[axis];
    return offset;
}

bool input_bytes(struct operands *operands, struct byte_range range, void *out)
{
    const struct tensor *owner = &operands->graph->tensors[range.owner];
    enum page_use use = !is_overwritten(operands->graph, operands->group, owner) ? PAGE_FETCH
                        : operands->has_run                                      ? PAGE_IF_KEPT
                                                                                 : PAGE_KEEP;
    if (operands->read)
        *vector_push(operands->read) = range;
    return pages_read(&operands->inputs, owner, range.offset, range.size, use, out);
}

static void read_blocks(struct operands *operands, const struct tensor *tensor,
                        const int64_t at[VERIFY_DIMENSIONS], size_t size, void *out)
{
    const struct graph *graph = operands->graph;
    const struct tensor *owner = owner_of(graph, tensor);
    struct byte_range range = {index_of(graph, owner), offset_of(tensor, at), size};
    bool is_output = group_has(graph, operands->group, producer_of(graph, tensor));
    if (is_output ? operands->has_run &&
                        pages_read(&operands->outputs, owner, range.offset, size, PAGE_FETCH, out)
                  : input_bytes(operands, range, out))
        return;
    memset(out, 0, size);
    operands->problem = owner->flags & TENSOR_WEIGHT
                            ? "its weight is neither in the model's file nor readable in memory"
                            : "its values cannot be read";
}

static void decode(struct operands *operands, const struct tensor *tensor, const uint8_t *blocks,
                   size_t count, float *out)
{
    const struct number_type *type = type_named(tensor->type);
    const struct tensor_bytes *bytes = &operands->graph->bytes;
    if (is_type(tensor, "f32")) {
        memcpy(out, blocks, count * sizeof *out);
    } else if (type) {
        for (size_t i = 0; i < count; i++)
            type->decode(blocks + i * type->block_size, out + i * type->block_length);
    } else if (!bytes->decode || !bytes->decode(bytes->context, tensor, blocks, count, out)) {
        memset(out, 0, count * tensor->block_length * sizeof *out);
        operands->problem = "one of its types is unknown";
    }
}

static bool check_bounds(struct operands *operands, const struct tensor *tensor, struct cells cells)
{
    bool fits = tensor && cells_fit(tensor, cells);
    if (!fits)
        operands->problem = "its shapes or indexes do not fit together";
    return fits;
}

void stored_values(struct operands *operands, const struct tensor *tensor, struct cells cells,
                   float *out)
{
    if (!check_bounds(operands, tensor, cells)) {
        memset(out, 0, (size_t)cells.count * sizeof *out);
        return;
    }
    int64_t length = tensor->block_length;
    int64_t most = tensor->strides[0] == tensor->block_size
                       ? MIN(BYTES_AT_ONCE / tensor->block_size, VALUES_AT_ONCE / length)
                       : 1;
    while (cells.count > 0) {
        uint8_t blocks[BYTES_AT_ONCE];
        float values[VALUES_AT_ONCE];
        int64_t skipped = cells.at[0] % length;
        int64_t count = MIN((skipped + cells.count + length - 1) / length, most);
        int64_t taken = MIN(count * length - skipped, cells.count);
        read_blocks(operands, tensor, cells.at, (size_t)count * tensor->block_size, blocks);
        decode(operands, tensor, blocks, (size_t)count, values);
        memcpy(out, values + skipped, (size_t)taken * sizeof *out);
        out += taken;
        cells.at[0] += taken;
        cells.count -= taken;
    }
}

int64_t stored_index(struct operands *operands, const struct tensor *tensor, int64_t column,
                     int64_t row, int64_t plane)
{
    struct cells cell = {{column, row, plane}, 1};
    int32_t narrow = 0;
    int64_t wide = 0;
    if (!check_bounds(operands, tensor, cell))
        return 0;
    if (is_type(tensor, "i32"))
        read_blocks(operands, tensor, cell.at, sizeof narrow, &narrow);
    else if (is_type(tensor, "i64"))
        read_blocks(operands, tensor, cell.at, sizeof wide, &wide);
    else
        operands->problem = "its indexes are not whole numbers";
    return narrow + wide;
}
