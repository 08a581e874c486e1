/* What the parts of the CUDA probe share. */
#ifndef TARGET_PROBES_CUDA_CUDA_H
#define TARGET_PROBES_CUDA_CUDA_H

#include "target/probes/cuda/cupti.h"
#include "target/probes/gpu/gpu.h"

extern struct cupti_functions cupti;
extern sonde_runtime *cuda_runtime;

/* library.c: fills in `cupti`, or says why not. Returns its version, or 0. */
uint32_t cupti_load(void);

/* calls.c */
call_observer observe_call;
void choose_calls(void *subscriber);

/* activities.c */
buffer_provider provide_buffer;
buffer_taker take_buffer;

#endif
