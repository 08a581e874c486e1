/* As much of ggml as the probe needs, declared here so that one binary serves every build. */
#ifndef TARGET_PROBES_GGML_GGML_H
#define TARGET_PROBES_GGML_GGML_H

#include "core/ggml_layout.h"
#include "target/probes/interpose/library.h"

struct ggml_scheduler;

/* The start of what the CPU backend gives each worker. */
struct ggml_worker {
    int index;
    int count;
};

typedef bool ggml_callback(struct ggml_tensor *tensor, bool ask, void *user_data);

/* Named as in ggml, less the prefix. */
struct ggml_functions {
    const char *(*op_desc)(const struct ggml_tensor *);
    const char *(*op_name)(unsigned);
    const char *(*type_name)(int);
    size_t (*type_size)(int);
    int64_t (*blck_size)(int);
    const char *(*backend_buffer_name)(struct ggml_buffer *);
    int (*backend_buffer_get_usage)(struct ggml_buffer *);

    /* sonde_ggml_attach() does without these. */
    int (*graph_n_nodes)(struct ggml_graph *);
    struct ggml_tensor *(*graph_node)(struct ggml_graph *, int);
    const char *(*backend_name)(struct ggml_backend *);
    int (*backend_sched_get_n_splits)(struct ggml_scheduler *);
    struct ggml_backend *(*backend_sched_get_tensor_backend)(struct ggml_scheduler *,
                                                             struct ggml_tensor *);
    void (*backend_sched_set_eval_callback)(struct ggml_scheduler *, ggml_callback *, void *);
    struct ggml_context *(*init)(struct ggml_arena);
    void (*free)(struct ggml_context *);
    struct ggml_graph *(*new_graph_custom)(struct ggml_context *, size_t, bool);
    void (*graph_clear)(struct ggml_graph *);
    bool (*backend_buffer_is_host)(struct ggml_buffer *);
    void (*backend_tensor_get)(const struct ggml_tensor *, void *, size_t, size_t);

    void (*backend_synchronize)(struct ggml_backend *); /* only --verify needs it */

    /* Only newer builds have these. */
    void (*graph_add_node)(struct ggml_graph *, struct ggml_tensor *);
    void *(*backend_get_device)(struct ggml_backend *);
    void *(*backend_dev_backend_reg)(void *);
    void *(*backend_reg_get_proc_address)(void *, const char *);
    void *(*backend_buffer_get_type)(struct ggml_buffer *);
    void *(*backend_buft_get_device)(void *);
    const char *(*backend_dev_name)(void *);
    void (*backend_dev_memory)(void *, size_t *, size_t *);
    const char *(*version)(void);
    const char *(*commit)(void);
    void (*build_forward_select)(void);
};

extern struct ggml_functions ggml;
extern struct library ggml_library;          /* as the hooks meet it */
extern struct library ggml_attached_library; /* as sonde_ggml_attach() offers it */

/* Whether it parted from upstream before that had devices, in 2024, as ik_llama.cpp's did. Its CPU
 * backend then calls nothing that can be hooked, and its ops have gone their own way. */
static inline bool ggml_is_early_fork(void)
{
    return !ggml.backend_get_device && !ggml.backend_dev_backend_reg && !ggml.version;
}

/* Whether the op only gives existing data another shape. */
static inline bool tensor_is_view(const struct ggml_tensor *tensor)
{
    extern bool is_view_op[GGML_OP_LIMIT];
    return is_view_op[tensor->op % GGML_OP_LIMIT];
}

/* Whether a backend does any work for this node of a graph. */
bool tensor_is_computed(const struct ggml_tensor *tensor);

static inline int64_t tensor_elements(const struct ggml_tensor *tensor)
{
    return tensor->shape[0] * tensor->shape[1] * tensor->shape[2] * tensor->shape[3];
}

/* For an engine that names no nodes, and gives its inputs no flag. Those are then its lists of
 * indexes and its masks. */
extern bool ggml_graphs_are_bare;
bool tensor_looks_like_input(const struct ggml_tensor *tensor);

/* Whether the program fills it in before each run of the graph. */
static inline bool tensor_is_input(const struct ggml_tensor *tensor)
{
    return tensor->op == 0 && (tensor->flags & GGML_FLAG_INPUT ||
                               (ggml_graphs_are_bare && tensor_looks_like_input(tensor)));
}

static inline struct ggml_buffer *tensor_buffer(const struct ggml_tensor *tensor)
{
    return tensor_viewed(tensor) ? tensor_viewed(tensor)->buffer : tensor->buffer;
}

/* Whether it is a weight, or a view of one. */
static inline bool tensor_is_weight(const struct ggml_tensor *tensor)
{
    struct ggml_buffer *buffer = tensor_buffer(tensor);
    return buffer && ggml.backend_buffer_get_usage(buffer) == GGML_USAGE_WEIGHTS;
}

/* Whether a backend or a buffer of this name shares each tensor among several GPUs. ggml aborts
 * if a partial sum is read from there, and leaves the parts unadded if a graph is cut after one. */
static inline bool is_tensor_parallel(const char *name)
{
    return starts_with(name, "Meta(");
}

#define SPLIT_BY_LAYER_HINT "To see each operation, run llama.cpp with `-sm layer`."

/* In bytes, from its first value to the end of its last. Not for quantized types. */
size_t tensor_extent(const struct ggml_tensor *tensor);

/* Returns its data where this thread can read it, or NULL. `*copy` is for free(). */
const void *tensor_data(const struct ggml_tensor *tensor, void **copy);

/* Records ggml's version, and the features that this backend was built with. */
void ggml_describe_build(struct ggml_backend *backend);

#endif
