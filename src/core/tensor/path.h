/* The loops over contiguous values, once for each instruction set. */
#ifndef CORE_TENSOR_PATH_H
#define CORE_TENSOR_PATH_H

#include <sonde/tensor.h>

#include "core/common.h"

struct accumulator;

/* Values are summed a block at a time. This many stay in the first-level cache, for a block that
 * has to be read again, and are enough to hide the cost of merging. */
enum {
    TENSOR_BLOCK = 4096
};

/* The loops need a known type and the default floating-point mode, but no alignment. */
struct tensor_path {
    const char *name;
    bool (*can_run)(void); /* NULL if it runs on every CPU */
    void (*add)(struct accumulator *total, uint32_t type, const char *values, size_t count);
    /* The index of the first value above `threshold`, or `count`. */
    size_t (*find_above)(uint32_t type, const char *values, size_t count, float threshold);
};

extern const struct tensor_path tensor_scalar_path;
extern const struct tensor_path tensor_avx2_path;
extern const struct tensor_path tensor_avx512_path;
extern const struct tensor_path tensor_neon_path;

/* Those of this architecture, fastest first. The scalar one is last, and NULL follows. */
extern const struct tensor_path *const tensor_paths[];

static inline bool tensor_path_can_run(const struct tensor_path *path)
{
    return !path->can_run || path->can_run();
}

const struct tensor_path *tensor_fastest_path(void);

#endif
