/* The memory of ggml's backends, by what it holds. */
#ifndef TOOL_ANALYSIS_HEAP_BUFFERS_H
#define TOOL_ANALYSIS_HEAP_BUFFERS_H

#include "tool/analysis/analysis.h"

struct buffers;

struct buffers *buffers_begin(const struct analysis *analysis);
void buffers_table(struct buffers *buffers);

#endif
