/* The parts of a ggml model that decode on the CPU beside a device, and what moving them would do.
 */
#ifndef TOOL_ANALYSIS_GPU_PLACEMENT_H
#define TOOL_ANALYSIS_GPU_PLACEMENT_H

#include "tool/analysis/heap/buffers.h"

enum cpu_part_kind {
    PART_LAYERS,
    PART_EXPERTS,
    PART_WEIGHTS,
    PART_OUTPUT,
    PART_KINDS
};

/* Times are for one token. */
struct cpu_part {
    enum cpu_part_kind kind;
    const char *layers; /* "0-3, 7", or NULL */
    uint64_t layer_count;
    double cpu_ns;
    double elapsed_ns; /* of its whole layers, with copies and waits; 0 if that is not known */
    bool is_estimated; /* each of its layers has a like one that is wholly on a device */
    double moved_ns;   /* what those would then take there */
    uint64_t weight_bytes;
    int64_t cache_bytes; /* or UNKNOWN */
};

struct cpu_parts {
    VECTOR(struct cpu_part) parts; /* the slowest first */
    double token_ns;
    bool has_device_time;
};

struct placement *placement_begin(const struct analysis *analysis);

/* Empty unless the model decodes both on a device and on the CPU. */
struct cpu_parts placement_parts(struct placement *placement, const struct model *model,
                                 struct buffers *buffers);

/* "the experts of layers 0-3" */
const char *cpu_part_words(const struct cpu_part *part);

/* Whole nanoseconds, which may be below 0. */
static inline struct value duration_value(double ns)
{
    return int_value((int64_t)MAX(MIN(ns, 0x1p62), -0x1p62));
}

/* Adds tables.on_cpu. */
void placement_table(const struct analysis *analysis, const struct cpu_parts *found);

#endif
