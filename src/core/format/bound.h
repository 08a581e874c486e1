/* What a layer's speed is bound by. The API and the report go by the same rule. */
#ifndef CORE_FORMAT_BOUND_H
#define CORE_FORMAT_BOUND_H

#include <sonde/layer.h>

#include "core/format/events.h"

/* The FLOPs that a processor can do in the time that it takes to fetch a byte, where nobody has
 * measured it. Decoding is at 4 or less, and a prefill of some hundred tokens far above both. */
enum {
    USUAL_CPU_BALANCE = 10,
    USUAL_GPU_BALANCE = 100
};

/* Negative for what is not known. */
struct layer_costs {
    int64_t cpu_ns;
    int64_t gpu_ns;
    int64_t copy_ns;
    int64_t sync_ns;
    int64_t flops;
    int64_t bytes;
};

static inline struct layer_costs costs_of_layer(const struct layer_event *layer, int64_t total_ns)
{
    int64_t cpu_ns = total_ns - MIN(MAX(layer->copy_ns, 0), total_ns);
    cpu_ns -= MIN(MAX(layer->sync_ns, 0), cpu_ns);
    return (struct layer_costs){cpu_ns,         layer->gpu_ns, layer->copy_ns,
                                layer->sync_ns, layer->flops,  layer->bytes};
}

/* -1 if it is not known. */
static inline double hit_rate_of(int64_t references, int64_t misses)
{
    return references > 0 && misses >= 0 ? 1 - (double)MIN(misses, references) / (double)references
                                         : -1;
}

/* Returns a SONDE_BOUND_*. `cpu_balance` is 0 unless it was measured. */
static inline int bound_of(struct layer_costs costs, double cpu_balance)
{
    int64_t gpu_ns = MAX(costs.gpu_ns, 0);
    int64_t work_ns = MAX(costs.cpu_ns, gpu_ns);
    int64_t idle_ns = costs.sync_ns - gpu_ns; /* a wait for the layer's own kernels is their time */
    if (costs.copy_ns > work_ns && costs.copy_ns >= idle_ns)
        return SONDE_BOUND_COPYING;
    if (idle_ns > work_ns)
        return SONDE_BOUND_WAITING;
    if (costs.flops < 0 || costs.bytes <= 0)
        return SONDE_BOUND_UNKNOWN;
    double balance = gpu_ns > costs.cpu_ns ? USUAL_GPU_BALANCE
                     : cpu_balance > 0     ? cpu_balance
                                           : USUAL_CPU_BALANCE;
    return (double)costs.flops > balance * (double)costs.bytes ? SONDE_BOUND_COMPUTE
                                                               : SONDE_BOUND_MEMORY;
}

/* NULL if it is not known. */
static inline const char *bound_name(int bound)
{
    static const char *const names[] = {NULL, "compute", "memory", "copying", "waiting"};
    return names[bound];
}

#endif
