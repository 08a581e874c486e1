/* Which of ggml's ops a CUDA kernel can belong to, by its name. */
#ifndef TOOL_DIALECT_KERNEL_NAMES_H
#define TOOL_DIALECT_KERNEL_NAMES_H

#include "core/common.h"

/* The one bit of its family of kernels, or 0 for a symbol that tells nothing. */
uint32_t kernel_family(const char *symbol);

/* The bits of all families that a node may launch. `ops` may be a fused group's, as in "ADD+MUL".
 */
uint32_t kernel_families_of(const char *ops);

#endif
