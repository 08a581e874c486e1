/* Takes a wrong group out of its graph, with as much of its inputs as a bug report can carry. */
#include "tool/verify/case.h"

#include "tool/base/units.h"

enum {
    CASE_BYTES = 7 << 20,     /* of inputs. With the values, the file then stays under 8 MB. */
    EVIDENCE_BYTES = 2 << 20, /* of those */
    MOST_VALUES = 8192,
    CHUNK_BYTES = 64 << 10
};

struct taking {
    const struct wrong_op *wrong;
    struct op_case *taken;
    const struct tensor *originals[CASE_MAX_TENSORS];
    int64_t room; /* in bytes */
};

struct op_case *case_new(void)
{
    struct op_case *op_case = NEW(struct op_case);
    op_case->graph.tensors = allocate(CASE_MAX_TENSORS, sizeof(struct tensor));
    op_case->stored = allocate(CASE_MAX_TENSORS, sizeof(struct stored));
    return op_case;
}

void case_place(const struct graph *graph, struct tensor *tensor, const struct tensor *host,
                uint64_t offset)
{
    size_t owner = index_of(graph, host ? owner_of(graph, host) : tensor);
    tensor->viewed = host ? (int32_t)owner : NO_TENSOR;
    tensor->view_offset = tensor->address = host ? host->view_offset + offset : 0;
    tensor->buffer = owner + 1;
}

int overwritten_source(const struct graph *graph, const struct tensor *node)
{
    for (int place = 0; node->viewed != NO_TENSOR && place < VERIFY_SOURCES; place++) {
        const struct tensor *source = source_of(graph, node, place);
        if (source && owner_of(graph, source) == owner_of(graph, node) &&
            source->view_offset == node->view_offset && is_type(source, node->type) &&
            memcmp(source->shape, node->shape, sizeof node->shape) == 0 &&
            memcmp(source->strides, node->strides, sizeof node->strides) == 0)
            return place;
    }
    return -1;
}

static int32_t number_in_case(const struct taking *taking, const struct tensor *original)
{
    for (size_t i = 0; i < taking->taken->graph.tensor_count; i++) {
        if (taking->originals[i] == original)
            return (int32_t)i;
    }
    return NO_TENSOR;
}

static struct tensor *add_tensor(struct taking *taking, const struct tensor *original)
{
    struct graph *graph = &taking->taken->graph;
    if (graph->tensor_count == CASE_MAX_TENSORS)
        fail("a case holds at most %d tensors", CASE_MAX_TENSORS);
    taking->originals[graph->tensor_count] = original;
    struct tensor *tensor = &graph->tensors[graph->tensor_count++];
    *tensor = *original;
    for (int place = 0; place < VERIFY_SOURCES; place++)
        tensor->sources[place] = NO_TENSOR;
    tensor->flags = TENSOR_READABLE;
    case_place(graph, tensor, NULL, 0);
    return tensor;
}

static int32_t add_input(struct taking *taking, const struct tensor *original)
{
    const struct tensor *owner = owner_of(taking->wrong->graph, original);
    struct tensor *input = add_tensor(taking, original);
    strcpy(input->op, "NONE");
    memset(input->parameters, 0, sizeof input->parameters);
    memcpy(input->backend, owner->backend, sizeof input->backend);
    input->flags |= owner->flags & TENSOR_WEIGHT;
    return (int32_t)index_of(&taking->taken->graph, input);
}

static void take_nodes(struct taking *taking)
{
    const struct graph *whole = taking->wrong->graph;
    struct group group = taking->wrong->group;
    for (size_t i = group.first; i <= group.last; i++) {
        const struct tensor *node = &whole->tensors[i];
        if (node->flags & TENSOR_COMPUTED)
            add_tensor(taking, node)->flags |=
                TENSOR_COMPUTED | (group_has_result(whole, group, node) ? TENSOR_OUTPUT : 0);
        else if (node->flags & TENSOR_VIEW &&
                 number_in_case(taking, source_of(whole, node, 0)) != NO_TENSOR)
            add_tensor(taking, node)->flags |= TENSOR_VIEW;
    }
    taking->taken->graph.node_count = taking->taken->graph.tensor_count;
}

static void connect_node(struct taking *taking, struct tensor *node)
{
    const struct graph *whole = taking->wrong->graph, *graph = &taking->taken->graph;
    const struct tensor *original = taking->originals[index_of(graph, node)];
    int used = 0;
    for (int place = 0; place < VERIFY_SOURCES; place++) {
        const struct tensor *source = source_of(whole, original, place);
        if (!source)
            continue;
        int32_t number = number_in_case(taking, source);
        node->sources[place] = number == NO_TENSOR ? add_input(taking, source) : number;
        used = place + 1;
    }
    if (node->flags & TENSOR_VIEW) {
        case_place(graph, node, source_of(graph, node, 0),
                   original->view_offset - source_of(whole, original, 0)->view_offset);
    } else if (original->viewed != NO_TENSOR) {
        int place = overwritten_source(whole, original);
        if (place < 0) { /* older builds do not count the cache among the sources of SET_ROWS */
            place = MIN(used, VERIFY_SOURCES - 1);
            node->sources[place] = add_input(taking, original);
        }
        case_place(graph, node, source_of(graph, node, place), 0);
    }
}

/* `offset` is within the input. */
static void take_bytes(struct taking *taking, size_t input, uint64_t offset, uint64_t size)
{
    const struct graph *whole = taking->wrong->graph;
    const struct tensor *original = taking->originals[input];
    struct byte_range range = {index_of(whole, owner_of(whole, original)),
                               original->view_offset + offset, size};
    void *bytes = allocate(size, 1);
    if (check_input_bytes(taking->wrong->check, range, bytes)) {
        memcpy(stored_add(&taking->taken->stored[input], offset, size), bytes, size);
        taking->room -= (int64_t)(size + 2 * sizeof(uint64_t));
    }
    release(bytes);
}

static void take_range(struct taking *taking, size_t input, struct byte_range range)
{
    const struct graph *whole = taking->wrong->graph;
    const struct tensor *original = taking->originals[input];
    uint64_t start = MAX(range.offset, original->view_offset);
    uint64_t end = MIN(range.offset + range.size, original->view_offset + tensor_size(original));
    if (range.owner == index_of(whole, owner_of(whole, original)) && start < end)
        take_bytes(taking, input, start - original->view_offset, end - start);
}

static void take_rest(struct taking *taking, size_t input)
{
    const struct tensor *tensor = &taking->taken->graph.tensors[input];
    bool has_gaps =
        bytes_of_values(tensor) < tensor_size(tensor) && tensor->strides[0] == tensor->block_size;
    uint64_t length = has_gaps ? row_bytes(tensor) : tensor_size(tensor);
    uint64_t chunk = CHUNK_BYTES - CHUNK_BYTES % tensor->block_size;
    for (int64_t row = 0; row < (has_gaps ? rows_of(tensor) : 1); row++) {
        uint64_t start = offset_of(tensor, cells_in_row(tensor, row, 0, 0).at);
        for (uint64_t done = 0; done < length; done += chunk) {
            if (taking->room <= 0 && !holds_indexes(tensor))
                return;
            take_bytes(taking, input, start + done, MIN(chunk, length - done));
        }
    }
}

/* Such as the cache that SET_ROWS writes to. */
static bool is_only_written(const struct graph *graph, size_t input)
{
    for (const struct tensor *node = graph->tensors; node < graph->tensors + graph->node_count;
         node++) {
        for (int place = 0; place < VERIFY_SOURCES; place++) {
            if (node->sources[place] == (int32_t)input &&
                (place == 0 || place != overwritten_source(graph, node)))
                return false;
        }
    }
    return true;
}

struct sized_input {
    uint64_t size;
    size_t input;
};

static int by_size(const void *first, const void *second)
{
    const struct sized_input *a = first, *b = second;
    return ORDER(a->size, b->size) ?: ORDER(a->input, b->input);
}

static void take_inputs(struct taking *taking, const struct evidence *evidence)
{
    const struct graph *graph = &taking->taken->graph;
    VECTOR(struct sized_input) inputs = {0};
    for (size_t i = graph->node_count; i < graph->tensor_count; i++) {
        if (is_only_written(graph, i))
            continue;
        vector_each (range, &evidence->ranges)
            take_range(taking, i, *range);
        *vector_push(&inputs) = (struct sized_input){bytes_of_values(&graph->tensors[i]), i};
    }
    vector_sort(&inputs, by_size);
    vector_each (sized, &inputs) {
        take_rest(taking, sized->input);
        stored_finish(&taking->taken->stored[sized->input]);
    }
}

struct op_case *case_of(const struct wrong_op *wrong)
{
    struct op_case *taken = case_new();
    struct taking taking = {wrong, taken, .room = CASE_BYTES};
    take_nodes(&taking);
    for (size_t i = 0; i < taken->graph.node_count; i++)
        connect_node(&taking, &taken->graph.tensors[i]);
    graph_prepare(&taken->graph);

    struct evidence evidence = check_evidence(wrong->check, EVIDENCE_BYTES);
    take_inputs(&taking, &evidence);
    vector_each (part, &evidence.parts) {
        part->node = (size_t)number_in_case(&taking, &wrong->graph->tensors[part->node]);
        *vector_push(&taken->parts) = *part;
    }
    for (size_t i = 0; i < MIN(evidence.values.count, MOST_VALUES); i++) {
        struct compared_value value = evidence.values.items[i];
        value.node = (size_t)number_in_case(&taking, &wrong->graph->tensors[value.node]);
        *vector_push(&taken->values) = value;
    }
    taken->pattern = wrong->pattern;
    return taken;
}

const char *case_reveals(const struct op_case *op_case)
{
    const struct graph *graph = &op_case->graph;
    double weights = 0, computed = 0;
    for (size_t i = graph->node_count; i < graph->tensor_count; i++)
        *(graph->tensors[i].flags & TENSOR_WEIGHT ? &weights : &computed) +=
            (double)op_case->stored[i].bytes.count;
    const char *text = "It holds no text, but someone who has the model can work out tokens from "
                       "those values, most easily in the first layers.";
    group_each (node, graph, case_group(op_case)) {
        const struct tensor *table = source_of(graph, node, 0);
        if (is_op(node, "GET_ROWS") && table && table->flags & TENSOR_WEIGHT)
            text = "Its indexes may be token ids, which give the text to anyone who has the model.";
    }
    return format("The case holds %s of weights, and %s of values that come from the prompt or "
                  "from other text in the context. %s",
                  show_scaled(weights, "B"), show_scaled(computed, "B"), text);
}
