/* The devices' idle time within tokens, by what the host was doing. */
#ifndef TOOL_ANALYSIS_GPU_IDLE_H
#define TOOL_ANALYSIS_GPU_IDLE_H

#include "tool/analysis/analysis.h"

/* Adds tables.idle. Its rows add up to the idle time in and before the kernels view's tokens. */
struct table *idle_table(const struct analysis *analysis);

/* Adds the fact `decode_idle_share`, and a headline with the largest cause. */
void idle_headline(const struct analysis *analysis);

struct idle_cause {
    const char *doing; /* NULL if that is not known */
    uint64_t ns;
};

/* In decode. With `skips_cpu`, apart from splits on the CPU. */
struct idle_cause idle_main_cause(const struct analysis *analysis, bool skips_cpu);

/* In decode, during splits on the CPU. */
uint64_t idle_while_computing(const struct analysis *analysis);

#endif
