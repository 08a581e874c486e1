/* The ops that ggml's backends may compute as one. */
#ifndef TOOL_DIALECT_FUSIONS_H
#define TOOL_DIALECT_FUSIONS_H

#include "core/common.h"

/* Whether a fusion on this backend may begin with these ops, views left out. `rows` are the tokens
 * that the first of them computes. */
bool fusion_begins_with(const char *backend, const char *const *ops, size_t count, int64_t rows);

#endif
