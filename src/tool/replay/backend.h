/* One backend of a ggml that is loaded at run time. This is for the child process alone: ggml may
 * crash in any of these calls, and is never unloaded. */
#ifndef TOOL_REPLAY_BACKEND_H
#define TOOL_REPLAY_BACKEND_H

#include "core/ggml_layout.h"
#include "core/verify/protocol.h"

/* Named as in ggml, less the prefix. Devices, their families and kinds of buffer are `void *`. */
/* clang-format off */
#define GGML_FUNCTIONS(NEEDED, OPTIONAL) \
    NEEDED(size_t, tensor_overhead, void) \
    NEEDED(const char *, get_name, const struct ggml_tensor *) \
    NEEDED(void, set_name, struct ggml_tensor *, const char *) \
    NEEDED(const char *, op_desc, const struct ggml_tensor *) \
    NEEDED(const char *, op_name, unsigned) \
    NEEDED(const char *, unary_op_name, unsigned) \
    NEEDED(const char *, type_name, unsigned) \
    NEEDED(size_t, type_size, int) \
    NEEDED(int64_t, blck_size, int) \
    NEEDED(const struct type_traits *, get_type_traits, int) \
    NEEDED(struct ggml_context *, init, struct ggml_arena) \
    NEEDED(void, free, void *) \
    NEEDED(struct ggml_tensor *, new_tensor, struct ggml_context *, int, int, const int64_t *) \
    NEEDED(struct ggml_graph *, new_graph, struct ggml_context *) \
    NEEDED(void, build_forward_expand, struct ggml_graph *, struct ggml_tensor *) \
    NEEDED(void, backend_load_all_from_path, const char *) \
    NEEDED(size_t, backend_dev_count, void) \
    NEEDED(void *, backend_dev_get, size_t) \
    NEEDED(void *, backend_dev_by_name, const char *) \
    NEEDED(const char *, backend_dev_name, void *) \
    NEEDED(const char *, backend_dev_description, void *) \
    NEEDED(void *, backend_dev_backend_reg, void *) \
    NEEDED(void *, backend_dev_buffer_type, void *) \
    NEEDED(bool, backend_dev_supports_op, void *, const struct ggml_tensor *) \
    NEEDED(struct ggml_backend *, backend_dev_init, void *, const char *) \
    NEEDED(void *, backend_reg_get_proc_address, void *, const char *) \
    NEEDED(const char *, backend_buft_name, void *) \
    NEEDED(size_t, backend_buft_get_alloc_size, void *, struct ggml_tensor *) \
    NEEDED(struct ggml_buffer *, backend_buft_alloc_buffer, void *, size_t) \
    NEEDED(void *, backend_buffer_get_base, struct ggml_buffer *) \
    NEEDED(void, backend_buffer_set_usage, struct ggml_buffer *, int) \
    NEEDED(void, backend_buffer_free, void *) \
    NEEDED(int, backend_tensor_alloc, struct ggml_buffer *, struct ggml_tensor *, void *) \
    NEEDED(int, backend_view_init, struct ggml_tensor *) \
    NEEDED(void, backend_tensor_set, struct ggml_tensor *, const void *, size_t, size_t) \
    NEEDED(void, backend_tensor_get, const struct ggml_tensor *, void *, size_t, size_t) \
    NEEDED(int, backend_graph_compute, struct ggml_backend *, struct ggml_graph *) \
    OPTIONAL(struct ggml_tensor *, view_1d, struct ggml_context *, struct ggml_tensor *, int64_t, size_t) \
    OPTIONAL(void, set_input, struct ggml_tensor *) \
    OPTIONAL(const char *, glu_op_name, unsigned) \
    OPTIONAL(const char *, version, void) \
    OPTIONAL(const char *, commit, void)
/* clang-format on */

/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define GGML_MEMBER(result, name, ...) result (*name)(__VA_ARGS__);

struct backend {
    GGML_FUNCTIONS(GGML_MEMBER, GGML_MEMBER)
    void *device;
    void *family; /* lies in the backend's own library */
    struct ggml_backend *running;
    bool has_threads;
};

/* Each of these fails, naming what this ggml lacks. */
struct backend *backend_open(const char *library, const char *name, int threads);

/* The numbers of types and ops differ between builds. */
int backend_type_of(const struct backend *backend, const struct tensor *tensor);
void backend_set_op(const struct backend *backend, struct ggml_tensor *node, const char *op);

/* A kind of buffer that the backend has besides its usual one, such as CPU_REPACK; or NULL. */
void *backend_extra_buffers(const struct backend *backend, const char *name);

/* The file that holds this code or data, or NULL. */
const char *library_holding(const void *address);

#endif
