/* Where the numbers first stop being finite, and where they come near to it in f16. */
#ifndef TOOL_TENSORS_ORIGIN_H
#define TOOL_TENSORS_ORIGIN_H

#include "tool/model/trace.h"
#include "tool/result/result.h"
#include "tool/tensors/figures.h"

struct origins;

struct origins *origins_begin(struct trace *trace);

/* Adds the findings and the fact tensor_rows. Returns whether any value was not finite. */
bool origins_finish(const struct origins *origins, struct result *result);

/* "ffn_up-3 (MUL_MAT, layer 3)" */
const char *node_words(const struct graph_node *node);

/* " at position 3", or nothing for UNKNOWN. */
const char *position_words(int64_t position);

/* Adds tensor, op, layer and position. */
void add_node_evidence(struct finding *finding, const struct graph_node *node, int64_t position);

#endif
