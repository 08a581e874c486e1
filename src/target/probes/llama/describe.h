/* What Sonde is told of a llama.cpp model. */
#ifndef TARGET_PROBES_LLAMA_DESCRIBE_H
#define TARGET_PROBES_LLAMA_DESCRIBE_H

#include <sonde/inference.h>

#include "target/probes/llama/llama.h"

/* NULL if that fails. `path` may be NULL. */
sonde_model *describe_model(const struct llama_model *model, const char *path, uint64_t role);

/* Records its limits, and under --tensors its settings too. */
void describe_context(const struct llama_context *context, const sonde_model *model);

#endif
