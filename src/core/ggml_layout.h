/* ggml's structs, declared here so that one binary serves every build. */
#ifndef CORE_GGML_LAYOUT_H
#define CORE_GGML_LAYOUT_H

#include "core/common.h"

enum {
    GGML_DIMENSIONS = 4,
    GGML_SOURCES = 10,
    GGML_OP_LIMIT = 256,
    GGML_OBJECT_SIZE = 32 /* what ggml_tensor_overhead() counts besides the tensor */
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

/* Its layout is verified before any tensor is read. */
struct ggml_tensor {
    int type;
    struct ggml_buffer *buffer;
    int64_t shape[GGML_DIMENSIONS]; /* innermost first */
    size_t strides[GGML_DIMENSIONS];
    unsigned op; /* the numbers differ between builds: go by name */
    int32_t op_parameters[16];
    int32_t flags;
    struct ggml_tensor *sources[GGML_SOURCES];
    struct ggml_tensor *viewed;
    size_t view_offset;
    void *data;
    char name[64];
    void *extra;
    char padding[8];
};

struct ggml_arena {
    size_t size;
    void *memory;
    bool without_data;
    uint64_t zeros[8]; /* it goes by value, and a fork may have more members */
};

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
