/* Fills in ggml's tensors from a case, and gives each a buffer. */
#include "tool/replay/computation.h"

#include <stdio.h>

#include "tool/base/units.h"

enum {
    ARENA_BYTES = 1 << 20, /* for the tensors' structs, and a graph of ggml's usual size */
    UNWRITTEN = 0xFF       /* is NaN in every float type */
};

static void read_memory(void *context, const struct tensor *owner, uint64_t offset, size_t size,
                        void *out)
{
    const struct computation *computation = context;
    computation->backend->backend_tensor_get(
        computation->tensors[index_of(&computation->op_case->graph, owner)], out, offset, size);
}

static bool read_case(void *context, const struct tensor *owner, uint64_t offset, size_t size,
                      void *out)
{
    const struct op_case *op_case = ((const struct computation *)context)->op_case;
    size_t index = index_of(&op_case->graph, owner);
    if (index < op_case->graph.node_count)
        return false;
    stored_read(&op_case->stored[index], offset, size, out);
    return true;
}

static bool decode(void *context, const struct tensor *tensor, const void *blocks, size_t count,
                   float *out)
{
    const struct computation *computation = context;
    int type = computation->tensors[index_of(&computation->op_case->graph, tensor)]->type;
    block_decoder *to_float = computation->backend->get_type_traits(type)->to_float;
    if (to_float)
        to_float(blocks, out, (int64_t)count * tensor->block_length);
    return to_float;
}

static uint64_t scan(void *context, const struct tensor *owner)
{
    size_t count = tensor_size(owner) / sizeof(float), largest = 0;
    SCOPED int32_t *bits = allocate(count, sizeof *bits);
    read_memory(context, owner, 0, count * sizeof *bits, bits);
    for (size_t i = 0; i < count; i++)
        largest = (bits[i] & INT32_MAX) > (bits[largest] & INT32_MAX) ? i : largest;
    return largest;
}

/* A backend fuses no node away that is marked as an output. Sorted indexes it stores anyway, but
 * would not fuse if they were marked. */
static void connect_node(const struct computation *computation, size_t index)
{
    const struct tensor *described = &computation->op_case->graph.tensors[index];
    struct ggml_tensor *node = computation->tensors[index];
    memcpy(node->op_parameters, described->parameters, sizeof node->op_parameters);
    backend_set_op(computation->backend, node, described->op);
    for (int place = 0; place < VERIFY_SOURCES; place++) {
        if (described->sources[place] != NO_TENSOR)
            tensor_sources(node)[place] = computation->tensors[described->sources[place]];
    }
    if (is_op(described, "CPY") && !tensor_sources(node)[1])
        tensor_sources(node)[1] = node; /* a cast */
    if (described->viewed != NO_TENSOR) {
        tensor_end(node)->viewed = computation->tensors[described->viewed];
        tensor_end(node)->view_offset = described->view_offset;
    }
    if (described->flags & TENSOR_OUTPUT && !is_op(described, "ARGSORT"))
        node->flags |= GGML_FLAG_OUTPUT;
    computation->backend->build_forward_expand(computation->graph, node);
}

/* NULL if there is none. */
static const struct tensor *unsupported_node(const struct computation *computation)
{
    const struct graph *graph = &computation->op_case->graph;
    group_each (node, graph, case_group(computation->op_case)) {
        if (!computation->backend->backend_dev_supports_op(
                computation->backend->device, computation->tensors[index_of(graph, node)]))
            return node;
    }
    return NULL;
}

static struct ggml_buffer *new_buffer(const struct backend *backend, void *kind, size_t size)
{
    struct ggml_buffer *buffer = backend->backend_buft_alloc_buffer(kind, size);
    if (!buffer)
        fail("%s has no room for %s", backend->backend_buft_name(kind),
             show_scaled((double)size, "B"));
    defer(backend->backend_buffer_free, buffer);
    return buffer;
}

/* A weight goes into the kind of buffer that it was in, if that serves here too. As llama.cpp does,
 * this asks with an empty one. */
static void *buffers_for(const struct computation *computation, size_t index)
{
    const struct backend *backend = computation->backend;
    const struct tensor *described = &computation->op_case->graph.tensors[index];
    void *extra = described->flags & TENSOR_WEIGHT
                      ? backend_extra_buffers(backend, described->backend)
                      : NULL;
    if (extra) {
        computation->tensors[index]->buffer = new_buffer(backend, extra, 0);
        extra = unsupported_node(computation) ? NULL : extra;
        computation->tensors[index]->buffer = NULL;
    }
    return extra ? extra : backend->backend_dev_buffer_type(backend->device);
}

/* A buffer that repacks takes a tensor only whole, and does not give it back. */
static void give_memory(const struct computation *computation, struct tensor *described,
                        size_t index)
{
    const struct backend *backend = computation->backend;
    struct ggml_tensor *tensor = computation->tensors[index];
    void *kind = buffers_for(computation, index);
    struct ggml_buffer *buffer =
        new_buffer(backend, kind, backend->backend_buft_get_alloc_size(kind, tensor));
    if (described->flags & TENSOR_WEIGHT)
        backend->backend_buffer_set_usage(buffer, GGML_USAGE_WEIGHTS);
    if (backend->backend_tensor_alloc(buffer, tensor, backend->backend_buffer_get_base(buffer)) !=
        GGML_SUCCESS)
        fail("%s does not take the tensor %s", backend->backend_buft_name(kind), described->name);
    if (kind != backend->backend_dev_buffer_type(backend->device))
        described->flags &= ~(uint32_t)TENSOR_READABLE;

    size_t size = tensor_size(described);
    SCOPED void *bytes = allocate(size, 1);
    if (read_case((void *)computation, described, 0, size, bytes))
        snprintf(described->backend, sizeof described->backend, "%s",
                 backend->backend_buft_name(kind));
    else
        memset(bytes, UNWRITTEN, size);
    backend->backend_tensor_set(tensor, bytes, 0, size);
}

static struct ggml_tensor *new_tensor(const struct backend *backend, struct ggml_context *context,
                                      const struct tensor *described)
{
    struct ggml_tensor *tensor = backend->new_tensor(context, backend_type_of(backend, described),
                                                     GGML_DIMENSIONS, described->shape);
    memcpy(tensor->strides, described->strides, sizeof tensor->strides);
    backend->set_name(tensor, described->name);
    return tensor;
}

struct computation *computation_of(const struct backend *backend, struct op_case *op_case)
{
    struct graph *graph = &op_case->graph;
    const char *name = backend->backend_dev_name(backend->device);
    struct ggml_context *context = backend->init((struct ggml_arena){ARENA_BYTES, NULL, true});
    defer(backend->free, context);
    struct computation *computation = NEW(struct computation);
    *computation =
        (struct computation){backend, op_case, allocate(graph->tensor_count, sizeof(void *)),
                             backend->new_graph(context)};
    graph->bytes = (struct tensor_bytes){computation, read_memory, read_case, decode, scan};
    for (size_t i = 0; i < graph->tensor_count; i++)
        computation->tensors[i] = new_tensor(backend, context, &graph->tensors[i]);
    for (size_t i = 0; i < graph->node_count; i++) {
        connect_node(computation, i);
        snprintf(graph->tensors[i].backend, sizeof graph->tensors[i].backend, "%s", name);
    }
    const struct tensor *unsupported = unsupported_node(computation);
    if (unsupported)
        fail("%s does not support this %s", name, unsupported->op);
    for (size_t i = 0; i < graph->tensor_count; i++) {
        if (graph->tensors[i].viewed == NO_TENSOR)
            give_memory(computation, &graph->tensors[i], i);
    }
    for (size_t i = 0; i < graph->node_count; i++) {
        if (graph->tensors[i].viewed != NO_TENSOR)
            backend->backend_view_init(computation->tensors[i]);
    }
    return computation;
}

/* A NaN keeps its sign and its leading bits as it is widened, and bf16 has the fewest. */
bool looks_unwritten(double seen)
{
    static const uint64_t of_bf16 = UINT64_MAX << 45;
    uint64_t bits = 0;
    memcpy(&bits, &seen, sizeof bits);
    return (bits & of_bf16) == of_bf16;
}

int computation_run(const struct computation *computation)
{
    return computation->backend->backend_graph_compute(computation->backend->running,
                                                       computation->graph);
}
