/* What a layer is made of, such as attention and experts. */
#ifndef TOOL_DIALECT_LAYER_PARTS_H
#define TOOL_DIALECT_LAYER_PARTS_H

#include "core/common.h"

/* A bit for each part that a node shows its layer to have. */
unsigned layer_parts_of(struct text weight, struct text op, int64_t layer);

/* "attention+ffn" */
struct text layer_type_of(unsigned found);

#endif
