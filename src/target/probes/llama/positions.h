/* Sonde's positions count tokens. Under M-RoPE llama.cpp's do not: an image of 16 by 16 tokens
 * takes 16 of them. */
#ifndef TARGET_PROBES_LLAMA_POSITIONS_H
#define TARGET_PROBES_LLAMA_POSITIONS_H

#include "target/probes/llama/context.h"

/* Renumbers one sequence's part of a batch, which begins at llama.cpp's `position`. Returns where
 * it begins now. */
int64_t positions_count_tokens(const struct context *context, struct entry *entries, size_t count,
                               int64_t position);

/* A sequence's cache has been copied to another, to the program's memory, or back from there. */
void positions_copy(const struct context *context, int32_t source, int32_t copy);
void positions_save(const struct context *context, int32_t sequence, const void *memory);
void positions_restore(const struct context *context, int32_t sequence, const void *memory);

void positions_free(const struct context *context);

#endif
