/* The findings that say why a run was slow. docs/slow.md and the pages of each runtime state the
 * same thresholds. */
#ifndef TOOL_ANALYSIS_BOTTLENECKS_BOTTLENECKS_H
#define TOOL_ANALYSIS_BOTTLENECKS_BOTTLENECKS_H

#include "tool/analysis/analysis.h"

/* Looks for one family of bottlenecks. `begin` adds observers, and may be NULL. */
struct detector {
    void *(*begin)(const struct analysis *analysis);
    void (*finish)(const struct analysis *analysis, void *state);
    bool is_of_one_model; /* it judges each of several models apart */
};

extern const struct detector build_detector, fallback_detector, memory_detector, growth_detector,
    cores_detector, idle_detector, overhead_detector, outside_detector, spike_detector,
    waste_detector, torch_ops_detector, recompiles_detector, partly_on_cpu_detector,
    recaptures_detector;

/* They judge a whole run, at its own speed. So they find nothing under a filter, or where tensors
 * were read or verified. With several models, finish each model's before the run's. */
void **bottlenecks_begin(const struct analysis *analysis);
void bottlenecks_finish(const struct analysis *analysis, void **states);

/* The one that a detector of one model judges. */
static inline const struct model *analysis_model(const struct analysis *analysis)
{
    return analysis->query->only_model ?: trace_main_model(analysis->trace);
}

/* The time in prefill and decode, with sampling: what a bottleneck's share is of. It leaves out the
 * time in which the program was stopped, frozen or waiting for Sonde. */
double inference_ns(const struct analysis *analysis);

/* The part of that whose nodes were timed, which under --keep is a sample. */
double timed_inference_ns(const struct analysis *analysis);

struct unended_pass {
    uint64_t start;
    uint64_t ns;
};

/* A part of that time. What lies in a pass counts once the pass has succeeded, as the pass itself
 * does, and so nothing counts of one that the end of the trace cuts. */
struct inference_part {
    uint64_t ns;
    VECTOR(struct unended_pass) by_track;
};

void inference_part_add(struct inference_part *part, const struct track *track, uint64_t ns);

/* For an observer's `on_batch`. */
void inference_part_end_pass(struct inference_part *part, const struct track *track);

#define UNMEASURED (-1.0)

/* Adds a warning whose evidence begins with the time that was measured for it, or UNMEASURED, and
 * its share of `of_ns`. */
struct finding *bottleneck(const struct analysis *analysis, const char *code, double ns,
                           double of_ns, const char *message, const char *hint);

/* The time of an earlier detector's findings, or 0. */
double bottleneck_ns(const struct analysis *analysis, const char *code);

/* "1.20 s, 35.0% of inference" */
const char *show_part(const struct analysis *analysis, double ns);

/* The same for a time that is known only where nodes were timed. */
const char *show_timed_part(const struct analysis *analysis, double ns);

#endif
