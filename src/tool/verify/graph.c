/* Checks a graph's description, and answers questions about it. */
#include "tool/verify/graph.h"

#include <inttypes.h>

#include "tool/verify/types.h"

/* With these, no product of a count and a stride overflows. */
static const int64_t MOST_VALUES = 1LL << 40;
static const int64_t LONGEST_AXIS = INT32_MAX;
static const uint64_t MOST_BYTES = 1ULL << 44;

enum {
    LONGEST_BLOCK = 1024
};

static bool has_fair_size(const struct tensor *tensor)
{
    const struct number_type *type = type_named(tensor->type);
    if (tensor->block_length - 1 >= LONGEST_BLOCK || tensor->block_size - 1 >= LONGEST_BLOCK ||
        (type &&
         (type->block_length != tensor->block_length || type->block_size != tensor->block_size)))
        return false;
    int64_t values = 1;
    for (int axis = 0; axis < VERIFY_DIMENSIONS; axis++) {
        int64_t length = tensor->shape[axis];
        uint64_t bytes = 0;
        if (length < 0 || length > LONGEST_AXIS ||
            __builtin_mul_overflow(values, MAX(length, 1), &values) || values > MOST_VALUES ||
            __builtin_mul_overflow(tensor->strides[axis], (uint64_t)length, &bytes) ||
            bytes > MOST_BYTES)
            return false;
    }
    return tensor->view_offset <= MOST_BYTES;
}

static void check_tensor(const struct graph *graph, size_t index)
{
    struct tensor *tensor = &graph->tensors[index];
    tensor->name[sizeof tensor->name - 1] = tensor->op[sizeof tensor->op - 1] = '\0';
    tensor->type[sizeof tensor->type - 1] = tensor->backend[sizeof tensor->backend - 1] = '\0';
    if (!has_fair_size(tensor))
        fail("the tensor '%s' has an impossible size", tensor->name);
    for (int i = 0; i <= VERIFY_SOURCES; i++) {
        int32_t other = i < VERIFY_SOURCES ? tensor->sources[i] : tensor->viewed;
        if (other == NO_TENSOR)
            continue;
        if (other < 0 || (size_t)other >= graph->tensor_count)
            fail("the tensor '%s' refers to one that does not exist", tensor->name);
        if (i < VERIFY_SOURCES && (index >= graph->node_count ||
                                   ((size_t)other >= index && (size_t)other < graph->node_count)))
            fail("the tensor '%s' reads one that is not computed before it", tensor->name);
    }
}

void graph_prepare(struct graph *graph)
{
    if (graph->node_count > graph->tensor_count || graph->tensor_count > VERIFY_MAX_TENSORS)
        fail("the graph has an impossible number of tensors");
    for (size_t i = 0; i < graph->tensor_count; i++)
        check_tensor(graph, i);
    graph->last_use = allocate(graph->tensor_count, sizeof *graph->last_use);
    for (size_t i = 0; i < graph->tensor_count; i++) {
        const struct tensor *tensor = &graph->tensors[i];
        if (owner_of(graph, tensor)->viewed != NO_TENSOR)
            fail("the tensor '%s' lies in one that has no memory of its own", tensor->name);
        if (tensor->flags & TENSOR_OUTPUT)
            graph->last_use[index_of(graph, producer_of(graph, tensor))] = UINT32_MAX;
        for (int k = 0; tensor->flags & TENSOR_COMPUTED && k < VERIFY_SOURCES; k++) {
            const struct tensor *source = source_of(graph, tensor, k);
            uint32_t *use =
                source ? &graph->last_use[index_of(graph, producer_of(graph, source))] : NULL;
            if (use)
                *use = MAX(*use, (uint32_t)i);
        }
    }
}

const struct tensor *source_of(const struct graph *graph, const struct tensor *node, int place)
{
    return node->sources[place] == NO_TENSOR ? NULL : &graph->tensors[node->sources[place]];
}

const struct tensor *owner_of(const struct graph *graph, const struct tensor *tensor)
{
    return tensor->viewed == NO_TENSOR ? tensor : &graph->tensors[tensor->viewed];
}

const struct tensor *producer_of(const struct graph *graph, const struct tensor *tensor)
{
    while (tensor->flags & TENSOR_VIEW && source_of(graph, tensor, 0))
        tensor = source_of(graph, tensor, 0);
    return tensor;
}

/* The scheduler gives a reader on another backend a copy, and so that reader is not seen here. */
bool group_has_result(const struct graph *graph, struct group group, const struct tensor *node)
{
    uint32_t use = graph->last_use[index_of(graph, node)];
    return use == 0 || use > group.last;
}

const char *group_ops(const struct graph *graph, struct group group)
{
    string_builder ops = {0};
    group_each (node, graph, group)
        append_format(&ops, "%s%s", ops.count ? "+" : "", node->op);
    return built(&ops).bytes;
}

static void append_shape(string_builder *words, const char *before, const struct tensor *tensor)
{
    int rank = VERIFY_DIMENSIONS;
    while (rank > 1 && tensor->shape[rank - 1] == 1)
        rank--;
    append_format(words, "%s%s", words->count ? before : "", tensor->type);
    for (int axis = 0; axis < rank; axis++)
        append_format(words, "%c%" PRId64, axis ? ',' : '[', tensor->shape[axis]);
    append_format(words, "]");
}

const char *group_shapes(const struct graph *graph, struct group group)
{
    string_builder words = {0};
    const struct tensor *last = &graph->tensors[group.first];
    group_each (node, graph, group) {
        for (int i = 0; i < VERIFY_SOURCES; i++) {
            const struct tensor *source = source_of(graph, node, i);
            if (source && !group_has(graph, group, producer_of(graph, source)))
                append_shape(&words, " × ", source);
        }
        last = node;
    }
    append_shape(&words, " → ", last);
    return built(&words).bytes;
}

bool is_contiguous(const struct tensor *tensor)
{
    uint64_t stride = tensor->block_size;
    for (int axis = 0; axis < VERIFY_DIMENSIONS; axis++) {
        if (tensor->shape[axis] > 1 && tensor->strides[axis] != stride)
            return false;
        stride *= (uint64_t)tensor->shape[axis] / (axis == 0 ? tensor->block_length : 1);
    }
    return true;
}

bool tensors_overlap(const struct tensor *a, const struct tensor *b)
{
    return a->buffer == b->buffer &&
           (a->address - b->address < tensor_size(b) || b->address - a->address < tensor_size(a));
}

/* The scheduler names a copy BACKEND#TENSOR#NUMBER. */
bool is_copy(const struct tensor *tensor)
{
    return tensor->viewed == NO_TENSOR && is_op(tensor, "NONE") && strchr(tensor->name, '#');
}

struct text original_name(const struct tensor *tensor)
{
    const char *name = is_copy(tensor) ? strchr(tensor->name, '#') + 1 : tensor->name;
    return (struct text){name, is_copy(tensor) ? strcspn(name, "#") : strlen(name)};
}
