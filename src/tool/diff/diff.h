/* Compares two runs in the order that a person should: settings, weights, prompts, tensors, logits,
 * sampled tokens, and then the time. */
#ifndef TOOL_DIFF_DIFF_H
#define TOOL_DIFF_DIFF_H

#include "tool/diff/options.h"
#include "tool/result/result.h"

struct result *diff(const struct diff_options *options, enum verdict *verdict);

#endif
