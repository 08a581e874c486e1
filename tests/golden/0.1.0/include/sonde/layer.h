/* Profiles a model layer by layer, with or without a recording. See docs/layers.md.
 *
 *     sonde_layer_begin(&info);
 *     run_layer();
 *     sonde_layer_add_time(SONDE_TIME_GPU, kernel_ns);
 *     sonde_layer_profile profile = sonde_layer_end();
 *
 * A layer begins and ends on one thread. One that begins inside another is ignored. */
#ifndef SONDE_LAYER_H
#define SONDE_LAYER_H

#include <sonde/tensor.h>

/* Flags of a layer. */
enum {
    SONDE_LAYER_COUNT_CACHE = 1 << 0 /* read the CPU's counters, even without `--counters` */
};

/* Zero it, set `size`, and fill in what you know. It and all that it points to must last until the
 * layer ends. */
typedef struct sonde_layer_info {
    size_t size;
    const char *name;
    const char *type;          /* in your own words: "attention" */
    int64_t layer;             /* its number, or -1 for none: 0 is the first */
    const sonde_tensor *input; /* only their shapes are used */
    const sonde_tensor *output;
    int64_t parameters; /* 0 if unknown, like the next three */
    int64_t flops;
    int64_t bytes;     /* that it reads and writes */
    int64_t footprint; /* the bytes that it needs in memory */
    uint64_t flags;
} sonde_layer_info;

/* Times that only the engine knows. */
enum {
    SONDE_TIME_GPU = 1,  /* the layer's kernels, by the device's clock */
    SONDE_TIME_COPY = 2, /* this thread, in copies to and from a device */
    SONDE_TIME_SYNC = 3  /* this thread, waiting for a device or for other threads */
};

enum {
    SONDE_BOUND_UNKNOWN = 0,
    SONDE_BOUND_COMPUTE = 1,
    SONDE_BOUND_MEMORY = 2,
    SONDE_BOUND_COPYING = 3,
    SONDE_BOUND_WAITING = 4
};

/* What was not measured is -1. */
typedef struct sonde_layer_profile {
    int64_t total_ns;
    int64_t cpu_ns; /* the total, less copying and waiting */
    int64_t gpu_ns;
    int64_t copy_ns;
    int64_t sync_ns;
    double cache_hit_rate; /* 0 to 1: this thread's, in the CPU's last cache */
    int64_t bound;         /* SONDE_BOUND_* */
    uint64_t reserved[5];
} sonde_layer_profile;

static inline sonde_layer_profile sonde_no_layer_profile_(void)
{
    sonde_layer_profile none = {-1, -1, -1, -1, -1, -1, SONDE_BOUND_UNKNOWN, {0}};
    return none;
}

SONDE_DECLARATIONS_BEGIN

SONDE_API void sonde_layer_begin(const sonde_layer_info *info) SONDE_OR();
SONDE_API void sonde_layer_add_time(int kind, uint64_t ns) SONDE_OR();
SONDE_API sonde_layer_profile sonde_layer_end(void) SONDE_OR(sonde_no_layer_profile_());

SONDE_DECLARATIONS_END

#endif
