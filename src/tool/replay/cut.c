/* Finds the axes that belong together, and copies what a cut keeps. */
#include "tool/replay/cut.h"

#include <limits.h>

#include "tool/replay/signatures.h"

struct cut cut_of_all(const struct graph *graph)
{
    struct cut cut = {0};
    for (size_t i = 0; i < graph->tensor_count; i++) {
        for (int axis = 0; axis < VERIFY_DIMENSIONS; axis++)
            cut.kept[i][axis].length = graph->tensors[i].shape[axis];
    }
    return cut;
}

static uint64_t steps_along(const struct tensor *tensor, int axis)
{
    return (uint64_t)tensor->shape[axis] / (axis == 0 ? tensor->block_length : 1);
}

static bool lies_inside(const struct tensor *tensor, int axis, int other)
{
    return (ORDER(tensor->strides[axis], tensor->strides[other])
            ?: ORDER(steps_along(tensor, axis), steps_along(tensor, other)) ?: ORDER(axis, other)) < 0;
}

/* Backends choose a kernel by the layout. So the axes keep their order in memory, and there is a
 * gap only where there was one. */
static void close_up(struct tensor *tensor, const struct tensor *whole)
{
    int order[VERIFY_DIMENSIONS];
    for (int axis = 0; axis < VERIFY_DIMENSIONS; axis++) {
        int rank = 0;
        for (int other = 0; other < VERIFY_DIMENSIONS; other++)
            rank += lies_inside(whole, other, axis);
        order[rank] = axis;
    }
    for (int rank = 1; rank < VERIFY_DIMENSIONS; rank++) {
        int axis = order[rank], inner = order[rank - 1];
        if (whole->strides[axis] == whole->strides[inner] * steps_along(whole, inner))
            tensor->strides[axis] = tensor->strides[inner] * steps_along(tensor, inner);
    }
}

static void copy_kept(const struct op_case *whole, struct op_case *part, size_t input,
                      const struct stretch *kept)
{
    const struct tensor *from = &whole->graph.tensors[input], *to = &part->graph.tensors[input];
    int64_t run = to->strides[0] == to->block_size ? to->shape[0] : to->block_length;
    uint64_t size = (uint64_t)run / to->block_length * to->block_size;
    for (int64_t i = 0; i < to->shape[0] * rows_of(to); i += run) {
        struct cells cells = cells_in_row(to, i / to->shape[0], i % to->shape[0], run);
        uint64_t offset = offset_of(to, cells.at);
        for (int axis = 0; axis < VERIFY_DIMENSIONS; axis++)
            cells.at[axis] += kept[axis].first;
        if (stored_has_any(&whole->stored[input], offset_of(from, cells.at), size))
            stored_read(&whole->stored[input], offset_of(from, cells.at), size,
                        stored_add(&part->stored[input], offset, size));
    }
    stored_finish(&part->stored[input]);
}

static void move_parts(const struct op_case *whole, struct op_case *part, const struct cut *cut)
{
    vector_each (old, &whole->parts) {
        const struct tensor *extent = extent_of(&whole->graph, &whole->graph.tensors[old->node]);
        const struct stretch *kept = cut->kept[index_of(&whole->graph, extent)];
        struct cells cells = cells_in_row(extent, old->row, old->first, old->count);
        int64_t first = MAX(old->first - kept[0].first, 0), row = 0;
        int64_t count = MIN(old->first + old->count - kept[0].first, kept[0].length) - first;
        bool is_kept = count > 0;
        for (int axis = VERIFY_DIMENSIONS - 1; is_kept && axis > 0; axis--) {
            int64_t at = cells.at[axis] - kept[axis].first;
            is_kept = at >= 0 && at < kept[axis].length;
            row = row * kept[axis].length + at;
        }
        if (is_kept)
            *vector_push(&part->parts) = (struct row_part){old->node, row, first, count};
    }
}

struct op_case *case_cut(const struct op_case *whole, const struct cut *cut)
{
    struct op_case *part = case_new();
    struct graph *graph = &part->graph;
    graph->tensor_count = whole->graph.tensor_count;
    graph->node_count = whole->graph.node_count;
    for (size_t i = 0; i < graph->tensor_count; i++) {
        struct tensor *tensor = &graph->tensors[i];
        *tensor = whole->graph.tensors[i];
        for (int axis = 0; axis < VERIFY_DIMENSIONS; axis++)
            tensor->shape[axis] = cut->kept[i][axis].length;
        close_up(tensor, &whole->graph.tensors[i]);
        if (memcmp(tensor->shape, whole->graph.tensors[i].shape, sizeof tensor->shape) == 0)
            part->stored[i] = whole->stored[i];
        else if (whole->stored[i].bytes.count > 0)
            copy_kept(whole, part, i, cut->kept[i]);
    }
    graph_prepare(graph);
    move_parts(whole, part, cut);
    return part;
}

/* Sets of axes, each of which is known by its lowest member. One more set holds those that stay. */
enum {
    FIXED = CASE_MAX_TENSORS * VERIFY_DIMENSIONS
};

struct ties {
    const struct graph *graph;
    size_t set_of[FIXED + 1];
};

static size_t number_of(const struct ties *ties, const struct tensor *tensor, int axis)
{
    return index_of(ties->graph, tensor) * VERIFY_DIMENSIONS + (size_t)axis;
}

static void tie(struct ties *ties, size_t one, size_t other)
{
    size_t kept = MIN(ties->set_of[one], ties->set_of[other]);
    size_t joined = MAX(ties->set_of[one], ties->set_of[other]);
    for (size_t i = 0; i <= FIXED; i++)
        ties->set_of[i] = ties->set_of[i] == joined ? kept : ties->set_of[i];
}

static void tie_node(struct ties *ties, const struct tensor *node)
{
    size_t by_letter[CHAR_MAX + 1] = {FIXED + 1}; /* an axis with that letter, plus 1 */
    int overwritten = overwritten_source(ties->graph, node);
    for (int place = THE_RESULT; place < VERIFY_SOURCES; place++) {
        const struct tensor *tensor =
            place == THE_RESULT ? node : source_of(ties->graph, node, place);
        for (int axis = 0; tensor && axis < VERIFY_DIMENSIONS; axis++) {
            size_t own = number_of(ties, tensor, axis);
            size_t *known = &by_letter[(int)axis_letter(ties->graph, node, place, axis)];
            *known = *known ? *known : own + 1;
            if (tensor->shape[axis] > 1)
                tie(ties, own, *known - 1);
            if (place == overwritten)
                tie(ties, own, number_of(ties, node, axis));
        }
    }
}

static int outermost_axis(const struct tensor *tensor)
{
    int axis = VERIFY_DIMENSIONS - 1;
    while (axis > 0 && tensor->shape[axis] == 1)
        axis--;
    return axis;
}

/* A view can follow its source only along the tokens, which are the outermost axis of both. */
static void tie_view(struct ties *ties, const struct tensor *view)
{
    const struct tensor *source = source_of(ties->graph, view, 0);
    int own = outermost_axis(view), other = outermost_axis(source);
    bool follows =
        view->shape[own] == source->shape[other] && view->strides[own] == source->strides[other];
    for (int axis = 0; axis < VERIFY_DIMENSIONS; axis++) {
        tie(ties, number_of(ties, view, axis),
            follows && axis == own ? number_of(ties, source, other) : FIXED);
        if (!follows || axis != other)
            tie(ties, number_of(ties, source, axis), FIXED);
    }
}

dimensions case_dimensions(const struct op_case *op_case)
{
    const struct graph *graph = &op_case->graph;
    struct ties ties = {graph};
    for (size_t i = 0; i <= FIXED; i++)
        ties.set_of[i] = i;
    for (size_t i = 0; i < graph->node_count; i++)
        (graph->tensors[i].flags & TENSOR_VIEW ? tie_view : tie_node)(&ties, &graph->tensors[i]);

    dimensions found = {0};
    size_t count = graph->tensor_count * VERIFY_DIMENSIONS;
    for (size_t rank = 0; rank < count; rank++) {
        size_t set = (rank | (VERIFY_DIMENSIONS - 1)) - rank % VERIFY_DIMENSIONS;
        if (ties.set_of[set] != set || set == ties.set_of[FIXED])
            continue;
        struct dimension dimension = {.unit = 1};
        for (size_t i = set; i < count; i++) {
            if (ties.set_of[i] != set)
                continue;
            *vector_push(&dimension.axes) = i;
            int64_t block =
                i % VERIFY_DIMENSIONS ? 1 : graph->tensors[i / VERIFY_DIMENSIONS].block_length;
            for (int64_t step = dimension.unit; dimension.unit % block != 0;)
                dimension.unit += step;
        }
        *vector_push(&found) = dimension;
    }
    return found;
}

struct stretch cut_along(const struct cut *cut, const struct dimension *dimension)
{
    size_t axis = dimension->axes.items[0];
    return cut->kept[axis / VERIFY_DIMENSIONS][axis % VERIFY_DIMENSIONS];
}

void cut_to(struct cut *cut, const struct dimension *dimension, struct stretch stretch)
{
    vector_each (axis, &dimension->axes)
        cut->kept[*axis / VERIFY_DIMENSIONS][*axis % VERIFY_DIMENSIONS] = stretch;
}
