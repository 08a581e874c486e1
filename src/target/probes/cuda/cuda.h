/* What the parts of the CUDA probe share. */
#ifndef TARGET_PROBES_CUDA_CUDA_H
#define TARGET_PROBES_CUDA_CUDA_H

#include <stdatomic.h>

#include "target/probes/cuda/cupti.h"
#include "target/probes/gpu/gpu.h"

extern struct cupti_functions cupti;
extern sonde_runtime *cuda_runtime;

/* library.c: fills in `cupti`, or says why not. Returns its version, or 0. */
uint32_t cupti_load(void);

/* calls.c */
call_observer observe_call;
void choose_calls(void *subscriber);

/* graphs.c. The handles are those of executable graphs, and an update counts as an instantiation.
 */
void graph_capture_began(uint64_t at_ns);
void graph_node_captured(void *node);
void graph_capture_ended(const void *graph);
void graph_instantiated(const void *handle, const void *graph, uint64_t since_ns, bool has_failed);
void graph_destroyed(const void *handle);
struct launch_facts graph_launched(const void *handle);

static inline uint32_t graph_node_number(uint64_t id)
{
    return (uint32_t)id;
}

/* records.c: returns CUPTI's error, or 0. */
int records_start(void);
extern atomic_bool records_are_lent;

/* activities.c */
buffer_provider provide_buffer;
buffer_taker take_buffer;

#endif
