/* What a recording did in its last seconds: tokens, operations and memory. */
#ifndef TOOL_ANALYSIS_LIVE_LATELY_H
#define TOOL_ANALYSIS_LIVE_LATELY_H

#include "tool/analysis/analysis.h"

/* How long the recorder may leave between two samples of a process, with some room. */
static inline uint64_t sample_life_ns(const struct trace *trace)
{
    return trace->history.first_part > 0 ? 13000000000 : 3000000000;
}

struct lately *lately_begin(struct trace *trace);

/* Adds facts and headlines. */
void lately_facts(const struct lately *lately, struct result *result);

/* Adds tables.ops. */
void lately_ops(const struct lately *lately, struct result *result);

#endif
