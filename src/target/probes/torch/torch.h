/* What python/sonde/torch/_probe.py calls. Its structs mirror these. */
#ifndef TARGET_PROBES_TORCH_TORCH_H
#define TARGET_PROBES_TORCH_TORCH_H

#include "target/recorder/recorder.h"

/* at::RecordFunctionCallback */
struct op_callback {
    void *(*start)(void **context, const void *function);
    void (*end)(const void *function, void *context);
    double probability;
    bool scopes[10];
    bool needs_inputs;
    bool needs_outputs;
    bool needs_ids;
};

/* Functions of libtorch, and where a TensorImpl has its members, in bytes. */
struct torch_library {
    uint64_t (*add_callback)(struct op_callback callback);
    void (*remove_callback)(uint64_t handle);
    void (*disable_callback)(uint64_t handle);
    void (*enable_callback)(uint64_t handle);
    const char *(*name_of)(const void *function);
    size_t sizes_at;
    size_t storage_at;
    size_t offset_at;
    size_t type_at;
    size_t device_at;
};

/* A module, by the address of its object; or a weight, by its storage and its place in that. */
struct torch_member {
    uint64_t address;
    int64_t offset;
    int64_t count;
    const char *name;
    int64_t layer;
};

struct torch_model {
    const struct torch_member *members; /* in order of address and offset */
    size_t member_count;
    const char *backend; /* of ops that read no tensor */
    uint64_t serial;     /* different for each of these */
};

/* Where a thread is. Python keeps it up to date. */
struct torch_place {
    uint64_t module;
    const struct torch_model *model;
    int64_t pauses; /* while there are any, ops are Sonde's own or a compiler's */
};

/* Between these two, the thread must run `left.add_(right)` on the tensors with those TensorImpls.
 * The second returns whether ops can be recorded. */
SONDE_API void torch_measure_begin(const struct torch_library *library, const void *left,
                                   const void *right);
SONDE_API bool torch_measure_end(void);

/* Inside a thread's outermost pass. `threads` is 0 if the model is not on the CPU. */
SONDE_API void torch_ops_begin(const struct torch_place *place, uint64_t threads, bool is_decode);
SONDE_API void torch_ops_end(void);

/* facts.c */

/* `half_types` are those that the CPU has instructions for, between spaces. */
SONDE_API void torch_describe(const char *version, const char *half_types);
SONDE_API void torch_extra_work(uint64_t pads, uint64_t recomputed, uint64_t gradients);
SONDE_API void torch_compile_begin(const char *function);
SONDE_API void torch_weight(const sonde_model *model, const char *name, int64_t type,
                            const void *bytes, size_t size, const sonde_tensor *values);

#endif
