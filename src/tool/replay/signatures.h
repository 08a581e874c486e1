/* What each op demands of its tensors. ggml checks that as a graph is built, and its kernels then
 * trust it. A replay fills in ggml's structs itself, and so has to check it here. */
#ifndef TOOL_REPLAY_SIGNATURES_H
#define TOOL_REPLAY_SIGNATURES_H

#include "tool/verify/case.h"

/* Why no kernel may be given this case, as the end of a sentence; or NULL. */
const char *case_misfit(const struct op_case *op_case);

/* Names an axis of a computed node that fits, or with a place of 0 or more of that source. Axes
 * with one letter must stay equally long. 0 stands for an axis that must keep its length. */
char axis_letter(const struct graph *graph, const struct tensor *node, int place, int axis);

enum {
    THE_RESULT = -1 /* as a place */
};

#endif
