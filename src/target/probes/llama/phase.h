/* Tells prefill from decode from warm-up, which llama.cpp's API does not. */
#ifndef TARGET_PROBES_LLAMA_PHASE_H
#define TARGET_PROBES_LLAMA_PHASE_H

#include "core/format/events.h"
#include "target/probes/llama/context.h"

bool program_is_llama_bench(void);

/* This thread has emptied a context's cache, which ends a benchmark's warm-up. */
void phase_memory_cleared(void);

/* Whether the context's new batch only warms it up. Call it once for each batch. */
bool phase_is_warmup(struct context *context);

/* The phase of a run of entries that belong to one sequence. */
enum phase phase_of_part(struct context *context, const struct entry *entries, size_t count);

#endif
