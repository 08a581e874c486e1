/* An op's parameters, which ggml keeps as bare words, by name. */
#ifndef TOOL_DIALECT_OP_PARAMETERS_H
#define TOOL_DIALECT_OP_PARAMETERS_H

#include "core/format/events.h"

/* "eps=1e-05"; empty if it has none. */
struct text parameters_in_words(struct text op, struct list words);

#endif
