/* What the names and ops of tensors mean, in llama.cpp and in the steps that engines report. */
#ifndef TOOL_DIALECT_TENSOR_NAMES_H
#define TOOL_DIALECT_TENSOR_NAMES_H

#include "core/common.h"

/* Some of the names that common_name() gives. */
#define NAME_OF_ATTENTION "attention"
#define NAME_OF_ATTENTION_OUTPUT "attn_output"
#define NAME_OF_LAYER_OUTPUT "l_out"
#define NAME_OF_ROTATED_K "Kcur ROPE"
#define NAME_OF_ROTATED_Q "Qcur ROPE"
/* Around a quantized cache llama.cpp rotates Q, K and V, with products that have this name. */
#define NAME_OF_BARE_PRODUCT "node MUL_MAT"

/* A name for a tensor within its layer that holds across builds, fusions and runtimes. `role` is
 * its weight's name without the layer, or empty. */
const char *common_name(const char *name, const char *op, const char *role, int64_t layer);

/* For the `occurrence`th of a pass, from 0, where a layer has at `most` so many of that name. */
const char *name_of_occurrence(const char *common, uint32_t occurrence, uint32_t most);

/* A nameless node's place in the graph as it was built, or 0. */
uint32_t number_as_built(const char *name);

bool is_layer_output(const char *name);
bool is_logits(const char *name);
bool is_attention(const char *name, const char *op, const char *weight);
bool is_fused_attention(const char *op);
bool is_gated_activation(const char *name, const char *op);
bool is_product(const char *op);
bool is_lookup(const char *op);
bool is_rope(const char *op);

/* Attention, and what a recurrent model has in its place. */
bool mixes_positions(const char *name, const char *op, const char *weight);

/* Whether the op only turns, moves or adds up its inputs, so that it cannot magnify their errors.
 */
bool passes_errors_on(const char *op, bool has_weight);

/* What the program hands to a graph. No op computes it. */
bool is_graph_input(const char *op);

/* Whether some backend rounds this op's inputs to f16. `weight_type` may be empty. */
bool may_round_to_f16(const char *op, const char *weight_type, bool is_on_device);

/* What to look at when two runs part at this op. */
const char *hint_for_op(const char *op);

#endif
