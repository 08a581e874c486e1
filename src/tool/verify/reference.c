/* Finds a node's reference, and gives that its operands. */
#include "tool/verify/reference.h"

#include "tool/verify/types.h"

/* Bounds the time and memory of one value. */
enum {
    MOST_TERMS = 1 << 24,
    LONGEST_GROUP = 16
};

const struct op *op_of(const struct tensor *node)
{
    static const struct op *const lists[] = {product_ops, row_ops,         rope_ops, attention_ops,
                                             copy_ops,    elementwise_ops, image_ops};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        for (const struct op *op = lists[i]; op->name; op++) {
            if (is_op(node, op->name))
                return op;
        }
    }
    return NULL;
}

static bool gives_indexes(const struct tensor *node)
{
    return op_of(node)->read_result && !is_op(node, "SET_ROWS");
}

static bool is_empty(const struct tensor *tensor)
{
    return tensor->shape[0] == 0 || rows_of(tensor) == 0;
}

const char *reference_obstacle(const struct graph *graph, const struct tensor *node)
{
    const struct op *op = op_of(node);
    const struct number_type *type = type_named(node->type);
    if (!op)
        return "Sonde has no reference for it";
    if (!type || (type->block_length > 1 && type->step == 0))
        return "Sonde does not know how its type is rounded";
    for (int i = op->known_parameters; i < VERIFY_PARAMETERS; i++) {
        if (node->parameters[i] != 0)
            return "it has a parameter that Sonde does not know";
    }
    for (int i = 0; i < VERIFY_SOURCES; i++) {
        const struct tensor *source = source_of(graph, node, i);
        if (source ? i >= op->known_sources || is_empty(source) : i < op->needed_sources)
            return "it has other inputs than Sonde knows";
        if (source && strstr(owner_of(graph, source)->backend, "KLEIDIAI"))
            return "Sonde does not know how KleidiAI rounds";
    }
    if (gives_indexes(node) && source_of(graph, node, 0)->block_length > 1)
        return "it has other inputs than Sonde knows";
    if (is_empty(node) || (op->terms && (uint64_t)op->terms(graph, node) > MOST_TERMS))
        return "its size is beyond Sonde's limits";
    return NULL;
}

const struct tensor *extent_of(const struct graph *graph, const struct tensor *node)
{
    return is_op(node, "SET_ROWS") ? source_of(graph, node, 0) : node;
}

/* A kernel that picks experts sorts only as far as the graph looks. */
int64_t columns_of(const struct graph *graph, const struct tensor *node)
{
    int64_t columns = extent_of(graph, node)->shape[0];
    const struct tensor *end =
        graph->tensors + MIN(index_of(graph, node) + LONGEST_GROUP, graph->node_count);
    for (const struct tensor *view = node + 1; is_op(node, "ARGSORT") && view < end; view++) {
        if (is_op(view, "VIEW") && source_of(graph, view, 0) == node && view->shape[0] > 0)
            columns = MIN(columns, view->shape[0]);
    }
    return columns;
}

struct cells cells_in_row(const struct tensor *tensor, int64_t row, int64_t first, int64_t count)
{
    const int64_t *shape = tensor->shape;
    return (struct cells){
        {first, row % shape[1], row / shape[1] % shape[2], row / shape[1] / shape[2]}, count};
}

void expected_values(struct reference *reference, const struct tensor *node, struct cells cells,
                     struct estimate *out)
{
    memset(out, 0, (size_t)cells.count * sizeof *out);
    op_of(node)->compute(reference, node, cells, out);
    round_to_type(gives_indexes(node) ? operand(reference, node, 0) : node, out, cells.count);
}

void seen_values(struct reference *reference, const struct tensor *node, struct cells cells,
                 double *out)
{
    (op_of(node)->read_result ? op_of(node)->read_result : stored_result)(reference, node, cells,
                                                                          out);
}

void stored_result(struct reference *reference, const struct tensor *node, struct cells cells,
                   double *out)
{
    SCOPED float *stored = allocate((size_t)cells.count, sizeof *stored);
    stored_values(&reference->operands, node, cells, stored);
    for (int64_t i = 0; i < cells.count; i++)
        out[i] = stored[i];
}

/* Indexes are always stored, and later nodes go by the kernel's own choice among equal scores. */
static bool is_expected(const struct reference *reference, const struct tensor *tensor)
{
    const struct operands *operands = &reference->operands;
    const struct tensor *producer = tensor ? producer_of(operands->graph, tensor) : NULL;
    return producer && group_has(operands->graph, operands->group, producer) &&
           !op_of(producer)->read_result;
}

/* Finds the cells of a node that a view of it shows, as many as lie side by side. */
static bool find_in_node(const struct tensor *node, const struct tensor *view, struct cells *cells)
{
    if (!cells_fit(view, *cells) || view == node)
        return cells_fit(view, *cells);
    uint64_t offset = offset_of(view, cells->at) - offset_of(node, (int64_t[VERIFY_DIMENSIONS]){0});
    if (!is_contiguous(node) || node->block_length > 1 || offset >= tensor_size(node))
        return false;
    int64_t index = (int64_t)(offset / node->block_size);
    int64_t first = index % node->shape[0];
    int64_t run = view->strides[0] == node->block_size ? node->shape[0] - first : 1;
    *cells = cells_in_row(node, index / node->shape[0], first, MIN(run, cells->count));
    return true;
}

static void read_expected(struct reference *reference, const struct tensor *view,
                          struct cells cells, struct estimate *out)
{
    const struct tensor *node = producer_of(reference->operands.graph, view);
    for (int64_t done = 0; done < cells.count;) {
        struct cells own = with_columns(cells, cells.at[0] + done, cells.count - done);
        if (!find_in_node(node, view, &own)) {
            reference->operands.problem = "it reads a fused op through a view that does not fit";
            memset(out, 0, (size_t)cells.count * sizeof *out);
            return;
        }
        expected_values(reference, node, own, out + done);
        done += own.count;
    }
    for (int64_t i = 0; i < cells.count; i++)
        out[i] = (struct estimate){out[i].value, out[i].variance + square(out[i].shift)};
}

void read_estimates(struct reference *reference, const struct tensor *tensor, struct cells cells,
                    struct estimate *out)
{
    if (is_expected(reference, tensor)) {
        read_expected(reference, tensor, cells, out);
        return;
    }
    SCOPED float *stored = allocate((size_t)cells.count, sizeof *stored);
    stored_values(&reference->operands, tensor, cells, stored);
    for (int64_t i = 0; i < cells.count; i++)
        out[i] = (struct estimate){stored[i]};
}

/* No backend fuses an op into the product that follows it. */
void read_floats(struct reference *reference, const struct tensor *tensor, struct cells cells,
                 float *out)
{
    if (is_expected(reference, tensor))
        reference->operands.problem = "it is fused in a way that Sonde does not know";
    stored_values(&reference->operands, tensor, cells, out);
}

struct estimate estimate_at(struct reference *reference, const struct tensor *tensor, int64_t i0,
                            int64_t i1, int64_t i2, int64_t i3)
{
    struct estimate estimate = {0};
    read_estimates(reference, tensor, (struct cells){{i0, i1, i2, i3}, 1}, &estimate);
    return estimate;
}

void read_repeated(struct reference *reference, const struct tensor *tensor, struct cells cells,
                   struct estimate *out)
{
    int64_t length = tensor->shape[0];
    for (int axis = 0; axis < VERIFY_DIMENSIONS; axis++)
        cells.at[axis] %= tensor->shape[axis];
    int64_t to_end = MIN(cells.count, length - cells.at[0]);
    int64_t once = MIN(cells.count, length);
    read_estimates(reference, tensor, with_columns(cells, cells.at[0], to_end), out);
    if (once > to_end)
        read_estimates(reference, tensor, with_columns(cells, 0, once - to_end), out + to_end);
    for (int64_t i = once; i < cells.count; i++)
        out[i] = out[i - length];
}

struct estimate *whole_row(struct reference *reference, const struct tensor *tensor,
                           struct cells cells)
{
    struct estimate *row = allocate((size_t)tensor->shape[0], sizeof *row);
    read_estimates(reference, tensor, with_columns(cells, 0, tensor->shape[0]), row);
    return row;
}
