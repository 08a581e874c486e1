/* Loads ggml, starts a backend, and looks up numbers by their names. */
#include "tool/replay/backend.h"

#include <dlfcn.h>
#include <libgen.h>

#include "tool/base/files.h"

const char *library_holding(const void *address)
{
    Dl_info library;
    return dladdr(address, &library) ? library.dli_fname : NULL;
}

static void *function_of(void *library, const char *path, const char *name)
{
    void *function = dlsym(library, name);
    if (!function)
        fail("%s lacks %s, and so is not a libggml that Sonde knows", path, name);
    return function;
}

static void import(struct backend *backend, const char *path)
{
    void *library = dlopen(path, RTLD_LAZY);
    if (!library)
        fail("ggml cannot be loaded: %s", dlerror());
#define NEEDED(result, name, ...) backend->name = function_of(library, path, "ggml_" #name);
#define OPTIONAL(result, name, ...) backend->name = dlsym(library, "ggml_" #name);
    GGML_FUNCTIONS(NEEDED, OPTIONAL)
    if (!tensor_layout_measure(&(struct layout_functions){
            backend->tensor_overhead, backend->get_name, backend->op_desc, backend->op_name,
            backend->init, (void (*)(struct ggml_context *))backend->free, backend->new_tensor,
            backend->view_1d, backend->set_input}))
        fail("the tensors of %s have a layout that Sonde does not know", path);
}

/* For a build with GGML_BACKEND_DL. ggml's own search would try the working directory, where a
 * stranger's archive may have been unpacked. */
static void load_backends(const struct backend *backend)
{
    static const char *const places[] = {"", "/../bin", "/ggml", "/ggml/backends0"};
    const char *folder = dirname(format("%s", library_holding(backend->backend_dev_count)));
    for (size_t i = 0; i < COUNT_OF(places) && backend->backend_dev_count() == 0; i++) {
        const char *place = format("%s%s", folder, places[i]);
        if (is_folder(place))
            backend->backend_load_all_from_path(place);
    }
}

struct backend *backend_open(const char *library, const char *name, int threads)
{
    struct backend *backend = NEW(struct backend);
    import(backend, library);
    load_backends(backend);
    backend->device = backend->backend_dev_by_name(name);
    if (!backend->device) {
        string_builder names = {0};
        for (size_t i = 0; i < backend->backend_dev_count(); i++)
            append_format(&names, "%s%s", i ? ", " : "",
                          backend->backend_dev_name(backend->backend_dev_get(i)));
        fail("%s has no backend %s here; it has %s", library, name,
             names.count ? names.items : "none");
    }
    backend->family = backend->backend_dev_backend_reg(backend->device);
    backend->running = backend->backend_dev_init(backend->device, NULL);
    if (!backend->running)
        fail("%s did not start", name);
    void (*set_threads)(struct ggml_backend *, int) =
        backend->backend_reg_get_proc_address(backend->family, "ggml_backend_set_n_threads");
    backend->has_threads = set_threads;
    if (set_threads)
        set_threads(backend->running, threads);
    return backend;
}

/* ggml does not say how long its tables of names are. Behind one there may be anything, so only
 * what points into a library is read. Returns -1 if the name is not there, or comes after `last`.
 */
static int number_named(const char *(*name_of)(unsigned), const char *wanted, const char *last)
{
    for (int number = 0; name_of && number < GGML_OP_LIMIT; number++) {
        const char *name = name_of((unsigned)number);
        if (!name || !library_holding(name))
            continue;
        if (strcmp(name, wanted) == 0)
            return number;
        if (last && strcmp(name, last) == 0)
            break;
    }
    return -1;
}

int backend_type_of(const struct backend *backend, const struct tensor *tensor)
{
    int type = number_named(backend->type_name, tensor->type, NULL);
    if (type < 0 || backend->blck_size(type) != tensor->block_length ||
        backend->type_size(type) != tensor->block_size)
        fail("this ggml has no type %s with such blocks", tensor->type);
    return type;
}

/* An activation is the op UNARY or GLU, with its own number as the first parameter. */
void backend_set_op(const struct backend *backend, struct ggml_tensor *node, const char *op)
{
    const char *last = backend->glu_op_name ? "GLU" : "UNARY";
    int number = number_named(backend->op_name, op, last);
    if (number < 0) {
        bool is_gated = strstr(op, "GLU");
        node->op_parameters[0] =
            number_named(is_gated ? backend->glu_op_name : backend->unary_op_name, op, NULL);
        if (node->op_parameters[0] < 0)
            fail("this ggml has no op %s", op);
        number = number_named(backend->op_name, is_gated ? "GLU" : "UNARY", last);
    }
    node->op = (unsigned)number;
}

void *backend_extra_buffers(const struct backend *backend, const char *name)
{
    void **(*list)(void *) =
        backend->backend_reg_get_proc_address(backend->family, "ggml_backend_dev_get_extra_bufts");
    for (void **kind = list ? list(backend->device) : NULL; kind && *kind; kind++) {
        if (strcmp(backend->backend_buft_name(*kind), name) == 0)
            return *kind;
    }
    return NULL;
}
