/* What llama.cpp and the GPU runtimes call the things that decide where a model lies. */
#ifndef TOOL_DIALECT_PLACEMENT_H
#define TOOL_DIALECT_PLACEMENT_H

#include "core/common.h"

/* What an op does for its layer. A fused one, such as "MUL_MAT+ADD", may do several of them. */
enum op_role {
    OP_PRODUCT,
    OP_EXPERTS,
    OP_ATTENTION,
    OP_CACHE_WRITE,
    OP_LOOKUP,
    OP_ROLES
};

/* How many of its ops have that role. */
unsigned op_role_count(struct text op, enum op_role role);

/* Whether a weight, without its layer, is on the CPU only if its whole layer is. */
bool weight_heads_layer(struct text role);

/* Whether a recorded command line asks to keep some weights, or the KV cache, on the CPU. */
bool command_places_weights(struct text command);
bool command_places_cache(struct text command);

/* "ffn_norm-*" for the scheduler's copy "CUDA0#ffn_norm-3#0". The result is for release(). */
char *tensor_in_any_layer(struct text name);

/* By the name that a GPU's probe gives a copy. */
bool copy_is_between_peers(struct text name);
bool copy_moves_nothing(struct text name);

#endif
