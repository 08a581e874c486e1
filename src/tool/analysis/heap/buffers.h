/* The memory of ggml's backends, by what it holds. */
#ifndef TOOL_ANALYSIS_HEAP_BUFFERS_H
#define TOOL_ANALYSIS_HEAP_BUFFERS_H

#include "tool/analysis/analysis.h"

struct buffers;

struct buffers *buffers_begin(const struct analysis *analysis);
void buffers_table(struct buffers *buffers);

/* Adds tables.device_buffers: what each device held when it held the most. */
void buffers_by_device_table(struct buffers *buffers);

/* Each at that time, or UNKNOWN. */
int64_t buffers_free_on_devices(struct buffers *buffers);
int64_t buffers_host_cache(struct buffers *buffers);

#endif
