/* Copies what the verifier needs of each tensor. */
#include "target/probes/ggml/description.h"

#include <stdlib.h>

#include "target/probes/ggml/model_file.h"
#include "target/probes/interpose/registry.h"

enum {
    /* A node brings its sources and what it views, and the table is to stay half empty. */
    SLOTS_PER_NODE = 2 * (GGML_SOURCES + 2)
};

static int32_t number_of(struct description *description, struct ggml_tensor *tensor)
{
    size_t size = description->node_count * SLOTS_PER_NODE;
    size_t slot = (uintptr_t)tensor / sizeof(max_align_t) % size;
    for (; tensor && description->slots[slot]; slot = (slot + 1) % size) {
        if (description->originals[description->slots[slot] - 1] == tensor)
            return description->slots[slot] - 1;
    }
    if (!tensor || description->count == size - 1)
        return NO_TENSOR;
    description->originals[description->count++] = tensor;
    description->slots[slot] = (int32_t)description->count;
    return description->slots[slot] - 1;
}

/* The plain buffers of these devices give back any range of bytes. Others may abort. */
static bool is_readable(struct ggml_buffer *buffer)
{
    static const char *const devices[] = {"CUDA", "ROCm", "MUSA", "Vulkan", "SYCL"};
    const char *name = ggml.backend_buffer_name(buffer);
    for (size_t i = 0; i < COUNT_OF(devices); i++) {
        const char *number = starts_with(name, devices[i]) ? name + strlen(devices[i]) : "none";
        if (number[strspn(number, "0123456789")] == '\0')
            return true;
    }
    return ggml.backend_buffer_is_host(buffer);
}

#define COPY_TEXT(to, from) memcpy(to, from, strnlen(from, sizeof(to) - 1))

static void describe_tensor(struct description *description, struct ggml_scheduler *scheduler,
                            size_t index, struct tensor *out)
{
    struct ggml_tensor *tensor = description->originals[index];
    struct ggml_buffer *buffer = tensor_buffer(tensor);
    bool is_node = index < description->node_count, is_weight = tensor_is_weight(tensor);
    struct ggml_backend *backend =
        is_node && scheduler ? ggml.backend_sched_get_tensor_backend(scheduler, tensor) : NULL;
    const char *place = backend                 ? ggml.backend_name(backend)
                        : is_node && !scheduler ? "CPU"
                        : buffer                ? ggml.backend_buffer_name(buffer)
                                                : "";
    COPY_TEXT(out->name, tensor_name(tensor));
    COPY_TEXT(out->op, ggml.op_desc(tensor));
    COPY_TEXT(out->type, ggml.type_name(tensor->type));
    COPY_TEXT(out->backend, place);
    memcpy(out->shape, tensor->shape, sizeof out->shape);
    memcpy(out->strides, tensor->strides, sizeof out->strides);
    memcpy(out->parameters, tensor->op_parameters, sizeof out->parameters);
    for (int i = 0; i < GGML_SOURCES; i++) {
        /* A cast is a CPY whose second source is itself. */
        bool is_input = is_node && tensor_sources(tensor)[i] != tensor;
        out->sources[i] = is_input ? number_of(description, tensor_sources(tensor)[i]) : NO_TENSOR;
    }
    out->viewed = number_of(description, tensor_viewed(tensor));
    out->flags = (is_node && tensor_is_computed(tensor) ? TENSOR_COMPUTED : 0) |
                 (tensor_is_view(tensor) ? TENSOR_VIEW : 0) | (is_weight ? TENSOR_WEIGHT : 0) |
                 (buffer && tensor_address(tensor) && is_readable(buffer) ? TENSOR_READABLE : 0) |
                 (tensor->flags & GGML_FLAG_OUTPUT ? TENSOR_OUTPUT : 0) |
                 (type_decoder(tensor->type) ? TENSOR_DECODABLE : 0);
    out->view_offset = tensor_view_offset(tensor);
    out->buffer = (uintptr_t)buffer;
    out->address = (uintptr_t)tensor_address(tensor);
    out->type_number = (uint64_t)tensor->type;
    out->block_length = (uint32_t)ggml.blck_size(tensor->type);
    out->block_size = (uint32_t)ggml.type_size(tensor->type);
}

bool description_update(struct description *description, struct ggml_scheduler *scheduler,
                        struct ggml_graph *graph)
{
    size_t nodes = (size_t)ggml.graph_n_nodes(graph), slots = nodes * SLOTS_PER_NODE;
    size_t old_count = nodes == description->node_count ? description->count : 0;
    if (nodes == 0 || !RESERVE(description->slots, description->slot_capacity, slots) ||
        !RESERVE(description->originals, description->original_capacity, slots))
        return false;
    memset(description->slots, 0, slots * sizeof *description->slots);
    description->count = 0;
    description->node_count = nodes;
    description->has_changed = false;
    for (size_t i = 0; i < nodes; i++)
        number_of(description, ggml.graph_node(graph, (int)i));
    if (description->count != nodes)
        return false;
    for (size_t i = 0; i < description->count; i++) {
        struct tensor tensor = {0};
        if (!RESERVE(description->tensors, description->tensor_capacity, i + 1))
            return false;
        describe_tensor(description, scheduler, i, &tensor);
        if (memcmp(&tensor, &description->tensors[i], sizeof tensor) != 0) {
            description->tensors[i] = tensor;
            description->has_changed = true;
        }
    }
    description->has_changed |= description->count != old_count;
    return description->count <= VERIFY_MAX_TENSORS;
}

void description_free(struct description *description)
{
    free(description->originals);
    free(description->tensors);
    free(description->slots);
}
