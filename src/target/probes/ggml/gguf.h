/* ggml's reader of model files. model_file.c imports it. */
#ifndef TARGET_PROBES_GGML_GGUF_H
#define TARGET_PROBES_GGML_GGUF_H

#include "core/ggml_layout.h"

enum {
    GGUF_U32 = 4,
    GGUF_F32 = 6,
    GGUF_STRING = 8,
    GGUF_ARRAY = 9,
    GGUF_F64 = 12,
    GGUF_TYPES = 13
};

struct gguf_file;

struct gguf_settings {
    bool without_data;
    void *context;
};

/* Named as in ggml, less the prefix. */
struct gguf_functions {
    struct gguf_file *(*init_from_file)(const char *, struct gguf_settings);
    void (*free)(struct gguf_file *);
    size_t (*get_data_offset)(const struct gguf_file *);
    int64_t (*get_n_kv)(const struct gguf_file *);
    const char *(*get_key)(const struct gguf_file *, int64_t);
    unsigned (*get_kv_type)(const struct gguf_file *, int64_t);
    unsigned (*get_arr_type)(const struct gguf_file *, int64_t);
    size_t (*get_arr_n)(const struct gguf_file *, int64_t);
    const void *(*get_arr_data)(const struct gguf_file *, int64_t);
    const char *(*get_arr_str)(const struct gguf_file *, int64_t, size_t);
    const char *(*get_val_str)(const struct gguf_file *, int64_t);
    const void *(*get_val_data)(const struct gguf_file *, int64_t);
    int64_t (*get_n_tensors)(const struct gguf_file *);
    const char *(*get_tensor_name)(const struct gguf_file *, int64_t);
    int (*get_tensor_type)(const struct gguf_file *, int64_t);
    size_t (*get_tensor_offset)(const struct gguf_file *, int64_t);
    size_t (*get_tensor_size)(const struct gguf_file *, int64_t);
    const struct type_traits *(*get_type_traits)(int);
    const char *(*type_name)(int);
    size_t (*type_size)(int);
};

extern struct gguf_functions gguf;

/* Reads all but the weights, or returns NULL. `neighbour` is a function of a library that links
 * ggml. Only for a file that has been loaded, since the reader complains aloud. */
struct gguf_file *gguf_open(const void *neighbour, const char *path);

#endif
