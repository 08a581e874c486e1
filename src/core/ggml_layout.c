/* Has a ggml show where the members of its tensors lie.
 *
 * The library is only given tensors of its own making, or zeros that are longer than its tensors.
 * What it returns is compared as a number before it is followed. */
#include "core/ggml_layout.h"

enum {
    UPSTREAM_SOURCES = sizeof(struct ggml_tensor),
    UPSTREAM_END = UPSTREAM_SOURCES + GGML_SOURCES * sizeof(void *),
    LARGEST_TENSOR = 1024, /* upstream's takes 336 bytes */
    SHORTEST_NAME = 32,
    TYPE_F32 = 0
};

/* The view that the library is asked for: so many floats, from so many bytes into a longer row. */
enum {
    ROW_LENGTH = 24,
    VIEW_LENGTH = 5,
    VIEW_OFFSET = 28
};

struct tensor_layout tensor_layout = {UPSTREAM_SOURCES, UPSTREAM_END};

static bool begins_as_expected(const struct ggml_tensor *view)
{
    const size_t bytes = VIEW_LENGTH * sizeof(float);
    const int64_t shape[] = {VIEW_LENGTH, 1, 1, 1};
    const size_t strides[] = {sizeof(float), bytes, bytes, bytes};
    return view->type == TYPE_F32 && !view->buffer && view->flags == GGML_FLAG_INPUT &&
           view->op_parameters[0] == VIEW_OFFSET && memcmp(view->shape, shape, sizeof shape) == 0 &&
           memcmp(view->strides, strides, sizeof strides) == 0;
}

/* A view has the row as its first source, and as what it views. */
static bool find_sources(const struct ggml_tensor *row, const struct ggml_tensor *view)
{
    const struct tensor_end *end = tensor_end(view);
    if (!begins_as_expected(view) || end->viewed != row || end->view_offset != VIEW_OFFSET ||
        !end->data || (uintptr_t)end->data - (uintptr_t)tensor_address(row) != VIEW_OFFSET)
        return false;
    while (tensor_layout.sources + GGML_SOURCES * sizeof(void *) <= tensor_layout.end) {
        if (tensor_sources(view)[0] == row)
            return true;
        tensor_layout.sources += sizeof(void *);
    }
    return false;
}

static bool measure_a_view(const struct layout_functions *ggml)
{
    if (!ggml->init || !ggml->free || !ggml->new_tensor || !ggml->view_1d || !ggml->set_input)
        return false;
    _Alignas(64) char memory[4 * LARGEST_TENSOR] = {0};
    const uintptr_t last_place = sizeof memory - LARGEST_TENSOR;
    struct ggml_context *context = ggml->init((struct ggml_arena){sizeof memory, memory, false});
    if (!context)
        return false;
    struct ggml_tensor *row = ggml->new_tensor(context, TYPE_F32, 1, &(int64_t){ROW_LENGTH});
    struct ggml_tensor *view = (uintptr_t)row - (uintptr_t)memory <= last_place
                                   ? ggml->view_1d(context, row, VIEW_LENGTH, VIEW_OFFSET)
                                   : NULL;
    bool is_known = view && (uintptr_t)view - (uintptr_t)memory <= last_place;
    if (is_known) {
        ggml->set_input(view);
        is_known = find_sources(row, view);
    }
    ggml->free(context);
    return is_known;
}

bool tensor_layout_measure(const struct layout_functions *ggml)
{
    size_t most = ggml->tensor_overhead();
    if (most > LARGEST_TENSOR)
        return false;
    /* Op 1 takes no parameters in any build. Elsewhere the zeros read as op 0. */
    union {
        char bytes[LARGEST_TENSOR];
        struct ggml_tensor tensor;
    } sample = {0};
    sample.tensor.op = 1;
    size_t name = (uintptr_t)ggml->get_name(&sample.tensor) - (uintptr_t)&sample;
    size_t end = name - offsetof(struct tensor_end, name);
    if (name > most || most - name < SHORTEST_NAME || name < end || end < UPSTREAM_END ||
        end % sizeof(void *) != 0 || strcmp(ggml->op_desc(&sample.tensor), ggml->op_name(1)) != 0)
        return false;
    tensor_layout = (struct tensor_layout){UPSTREAM_SOURCES, end};
    return end == UPSTREAM_END || measure_a_view(ggml);
}
