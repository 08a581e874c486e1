/* ggml's structs, declared here so that one binary serves every build. */
#ifndef CORE_GGML_LAYOUT_H
#define CORE_GGML_LAYOUT_H

#include "core/common.h"

enum {
    GGML_DIMENSIONS = 4,
    GGML_SOURCES = 10,
    GGML_OP_LIMIT = 256
};
enum {
    GGML_SUCCESS = 0,
    GGML_USAGE_WEIGHTS = 1,
    GGML_FLAG_INPUT = 1,
    GGML_FLAG_OUTPUT = 2
};

struct ggml_backend;
struct ggml_buffer;
struct ggml_context;
struct ggml_graph;

/* How a tensor begins in every build. The rest lies where tensor_layout_measure() finds it. */
struct ggml_tensor {
    int type;
    struct ggml_buffer *buffer;
    int64_t shape[GGML_DIMENSIONS]; /* innermost first */
    size_t strides[GGML_DIMENSIONS];
    unsigned op; /* the numbers differ between builds: go by name */
    int32_t op_parameters[16];
    int32_t flags;
};

struct tensor_end {
    struct ggml_tensor *viewed;
    size_t view_offset;
    void *data;
    char name[];
};

/* In bytes from a tensor's start. A process reads the tensors of one ggml. */
struct tensor_layout {
    size_t sources;
    size_t end;
};

extern __attribute__((visibility("hidden"))) struct tensor_layout tensor_layout;

/* The first GGML_SOURCES of them. A fork may have more. */
static inline struct ggml_tensor **tensor_sources(const struct ggml_tensor *tensor)
{
    return (struct ggml_tensor **)((const char *)tensor + tensor_layout.sources);
}

static inline struct tensor_end *tensor_end(const struct ggml_tensor *tensor)
{
    return (struct tensor_end *)((const char *)tensor + tensor_layout.end);
}

static inline struct ggml_tensor *tensor_viewed(const struct ggml_tensor *tensor)
{
    return tensor_end(tensor)->viewed;
}

static inline size_t tensor_view_offset(const struct ggml_tensor *tensor)
{
    return tensor_end(tensor)->view_offset;
}

static inline void *tensor_address(const struct ggml_tensor *tensor)
{
    return tensor_end(tensor)->data;
}

static inline const char *tensor_name(const struct ggml_tensor *tensor)
{
    return tensor_end(tensor)->name;
}

struct ggml_arena {
    size_t size;
    void *memory;
    bool without_data;
    uint64_t zeros[8]; /* it goes by value, and a fork may have more members */
};

/* Named as in ggml, less the prefix. */
struct layout_functions {
    size_t (*tensor_overhead)(void);
    const char *(*get_name)(const struct ggml_tensor *);
    const char *(*op_desc)(const struct ggml_tensor *);
    const char *(*op_name)(unsigned);

    /* These may be NULL. They are called only if the name is not where upstream has it. */
    struct ggml_context *(*init)(struct ggml_arena);
    void (*free)(struct ggml_context *);
    struct ggml_tensor *(*new_tensor)(struct ggml_context *, int, int, const int64_t *);
    struct ggml_tensor *(*view_1d)(struct ggml_context *, struct ggml_tensor *, int64_t, size_t);
    void (*set_input)(struct ggml_tensor *);
};

/* Sets tensor_layout. If it returns false, no tensor of that library may be read. */
bool tensor_layout_measure(const struct layout_functions *ggml);

typedef void block_decoder(const void *blocks, float *out, int64_t count);

/* The start of what ggml knows of a type. */
struct type_traits {
    const char *name;
    int64_t block_length;
    int64_t interleave;
    size_t block_size;
    bool is_quantized;
    block_decoder *to_float;
};

#endif
