/* The names of weights. */
#ifndef TOOL_DIALECT_WEIGHTS_H
#define TOOL_DIALECT_WEIGHTS_H

#include "core/common.h"

/* "ffn_up" for "blk.3.ffn_up.weight". Empty for one that has no name of its own. A fused op
 * may have several, joined by a +. */
struct text weight_without_layer(struct text weight);

/* What people are shown for such a name. Where the output head shares the embedding's weight, that
 * is "output (tied)". */
struct text weight_label(struct text op, struct text name);

#endif
