/* What PyTorch calls its ops, modules and weights. */
#ifndef TOOL_DIALECT_PYTORCH_H
#define TOOL_DIALECT_PYTORCH_H

#include "core/common.h"

/* `name` is a model's runtime, or a library's. */
bool is_pytorch(struct text name);

/* As "aten::linear" is. Its node is named for the module that ran it. */
bool is_torch_op(struct text op);

/* A matrix product or a convolution. The pattern is for fnmatch(). */
#define TORCH_PRODUCT "aten::@(linear|matmul|?(add|b|baddb)mm|conv[123]d)"
bool is_torch_product(struct text op);

/* On a device's tensor, it makes the host wait for the device. */
bool torch_op_waits(struct text op);

/* "self_attn.q_proj" for "model.layers.3.self_attn.q_proj.weight", and for that module's node. */
struct text torch_name_without_layer(struct text name, int64_t layer);

#endif
