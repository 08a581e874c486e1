/* Imports ggml's functions, and makes sure that its tensors look as expected. */
#include "target/probes/ggml/ggml.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>

#include "target/recorder/own_work.h"
#include "target/recorder/recorder.h"

#ifdef __x86_64__
#include "core/tensor/x86.h"
#endif

/* In builds that can select between branches, nodes without this flag are skipped. */
enum {
    FLAG_COMPUTE = 16
};

struct ggml_functions ggml;
bool ggml_graphs_are_bare;

bool is_view_op[GGML_OP_LIMIT];

/* Ops are sought by name up to this one, which every build has, since none exports their number. */
static const char LAST_VIEW_OP[] = "TRANSPOSE";

static bool find_view_ops(void)
{
    static const char *const names[] = {"NONE", "RESHAPE", "VIEW", "PERMUTE", LAST_VIEW_OP};
    for (unsigned op = 0; op < GGML_OP_LIMIT; op++) {
        const char *name = ggml.op_name(op);
        for (size_t i = 0; i < COUNT_OF(names); i++)
            is_view_op[op] |= strcmp(name, names[i]) == 0;
        if (strcmp(name, LAST_VIEW_OP) == 0)
            return true;
    }
    return false;
}

static struct layout_functions for_layout;

static const char *check_layout(void)
{
    OWN_WORK();
    for_layout.op_desc = ggml.op_desc;
    for_layout.op_name = ggml.op_name;
    for_layout.init = ggml.init;
    for_layout.free = ggml.free;
    return tensor_layout_measure(&for_layout) && find_view_ops()
               ? NULL
               : "its tensors have a layout that Sonde does not know";
}

/* clang-format off */
#define IMPORT(name) {"ggml_" #name, &ggml.name, false}
#define OPTIONAL(name) {"ggml_" #name, &ggml.name, true}
#define FOR_LAYOUT(name, optional) {"ggml_" #name, &for_layout.name, optional}
#define TENSOR_IMPORTS \
    IMPORT(op_desc), IMPORT(op_name), FOR_LAYOUT(tensor_overhead, false), \
    FOR_LAYOUT(get_name, false), FOR_LAYOUT(new_tensor, true), FOR_LAYOUT(view_1d, true), \
    FOR_LAYOUT(set_input, true), \
    IMPORT(type_name), IMPORT(type_size), IMPORT(blck_size), IMPORT(backend_buffer_name), \
    IMPORT(backend_buffer_get_usage)

static const struct import imports[] = {
    TENSOR_IMPORTS,
    IMPORT(graph_n_nodes), IMPORT(graph_node), IMPORT(backend_name),
    IMPORT(backend_sched_get_n_splits), IMPORT(backend_sched_get_tensor_backend),
    IMPORT(backend_sched_set_eval_callback),
    IMPORT(init), IMPORT(free), IMPORT(new_graph_custom), IMPORT(graph_clear),
    IMPORT(backend_buffer_is_host), IMPORT(backend_tensor_get),
    OPTIONAL(graph_add_node), OPTIONAL(backend_get_device), OPTIONAL(backend_dev_backend_reg),
    OPTIONAL(backend_reg_get_proc_address),
    OPTIONAL(backend_buffer_get_type), OPTIONAL(backend_buft_get_device),
    OPTIONAL(backend_dev_name), OPTIONAL(backend_dev_memory),
    OPTIONAL(backend_synchronize), OPTIONAL(version), OPTIONAL(commit), OPTIONAL(build_forward_select),
    {0},
};
static const struct import attached_imports[] = {TENSOR_IMPORTS, {0}};
/* clang-format on */

struct library ggml_library = {.name = "ggml", .imports = imports, .check = check_layout};
struct library ggml_attached_library = {
    .name = "ggml", .imports = attached_imports, .check = check_layout};

bool tensor_is_computed(const struct ggml_tensor *tensor)
{
    bool selected = !ggml.build_forward_select || tensor->flags & FLAG_COMPUTE;
    return selected && !tensor_is_view(tensor) && tensor_elements(tensor) > 0;
}

bool tensor_looks_like_input(const struct ggml_tensor *tensor)
{
    const char *type = ggml.type_name(tensor->type);
    return (strcmp(type, "i32") == 0 || strcmp(type, "f32") == 0) && tensor->shape[2] == 1 &&
           !tensor_is_weight(tensor);
}

size_t tensor_extent(const struct ggml_tensor *tensor)
{
    size_t size = ggml.type_size(tensor->type);
    for (int axis = 0; axis < GGML_DIMENSIONS; axis++)
        size += (size_t)(tensor->shape[axis] - 1) * tensor->strides[axis];
    return size;
}

const void *tensor_data(const struct ggml_tensor *tensor, void **copy)
{
    struct ggml_buffer *buffer = tensor_buffer(tensor);
    if (!buffer || ggml.backend_buffer_is_host(buffer))
        return tensor_address(tensor);
    if (is_tensor_parallel(ggml.backend_buffer_name(buffer)))
        return NULL;
    int saved_errno = errno;
    *copy = malloc(tensor_extent(tensor));
    if (*copy)
        ggml.backend_tensor_get(tensor, *copy, 0, tensor_extent(tensor));
    errno = saved_errno;
    return *copy;
}

static void list_features(struct ggml_backend *backend, char *out, size_t capacity)
{
    struct feature {
        const char *name;
        const char *value;
    };
    if (!ggml.backend_get_device || !ggml.backend_dev_backend_reg ||
        !ggml.backend_reg_get_proc_address)
        return;
    void *device = ggml.backend_get_device(backend);
    void *family = device ? ggml.backend_dev_backend_reg(device) : NULL;
    const struct feature *(*features)(void *) =
        family ? ggml.backend_reg_get_proc_address(family, "ggml_backend_get_features") : NULL;
    size_t size = 0;
    for (const struct feature *feature = features ? features(family) : NULL;
         feature && feature->name && size < capacity; feature++)
        size +=
            (size_t)snprintf(out + size, capacity - size, "%s%s", size ? " " : "", feature->name);
}

/* Those that change the speed of ggml's kernels severalfold, by its names for them. */
static const char *cpu_features(void)
{
#ifdef __x86_64__
    return x86_supports(bit_AVX, bit_AVX2, X86_AVX_REGISTERS) ? "AVX2" : "";
#else
    return getauxval(AT_HWCAP) & HWCAP_ASIMDDP ? "DOTPROD" : "";
#endif
}

void ggml_describe_build(struct ggml_backend *backend)
{
    char version[64] = "";
    char features[512] = "";
    if (ggml.version && ggml.commit)
        snprintf(version, sizeof version, "%s (%s)", ggml.version(), ggml.commit());
    list_features(backend, features, sizeof features);
    recorder_define(EVENT_LIBRARY,
                    &(struct library_event){text_of("ggml"), text_of(version), text_of(features),
                                            text_of(cpu_features())});
}
