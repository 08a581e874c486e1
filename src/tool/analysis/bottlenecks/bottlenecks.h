/* The findings that say why a run was slow. Each report has them. */
#ifndef TOOL_ANALYSIS_BOTTLENECKS_BOTTLENECKS_H
#define TOOL_ANALYSIS_BOTTLENECKS_BOTTLENECKS_H

#include "tool/analysis/views.h"

/* Looks for one family of bottlenecks. `begin` adds observers, and may be NULL. */
struct detector {
    void *(*begin)(const struct analysis *analysis);
    void (*finish)(const struct analysis *analysis, void *state);
};

extern const struct detector fallback_detector;

/* Returns what bottlenecks_finish() takes. */
void **bottlenecks_begin(const struct analysis *analysis);
void bottlenecks_finish(const struct analysis *analysis, void **states);

/* The time in prefill and decode, with sampling: what a bottleneck's share is of. */
uint64_t inference_ns(const struct analysis *analysis);

/* Adds a warning whose evidence begins with the time that it concerns, and its share of `of_ns`. */
struct finding *bottleneck(const struct analysis *analysis, const char *code, double ns,
                           double of_ns, const char *message, const char *hint);

#endif
