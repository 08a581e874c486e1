/* What the system did during a run. Every report has its facts, and the findings go by the rest. */
#ifndef TOOL_ANALYSIS_SYSTEM_SYSTEM_H
#define TOOL_ANALYSIS_SYSTEM_SYSTEM_H

#include "tool/analysis/activity.h"
#include "tool/analysis/analysis.h"

struct system_point {
    uint64_t time;
    struct system_event sample; /* its totals never fall */
    uint64_t decodes;           /* decode batches until then */
};

/* One process's samples, thinned out evenly as they grow in number. The last is always there. */
struct timeline {
    uint64_t process;
    uint64_t pid;
    VECTOR(struct system_point) points;
    struct system_event raw; /* the last sample, as it came */
    uint64_t samples;
    uint64_t stride;

    uint64_t batch_ns; /* in prefill and decode, and when those began and ended */
    uint64_t first_batch;
    uint64_t first_decode;
    uint64_t last_batch;
    uint64_t decodes;
};

struct phase_usage {
    uint64_t count; /* of batches or loads */
    uint64_t ns;
    struct usage_event usage;
    uint64_t faulting;      /* those with major faults */
    uint64_t weights_read;  /* the weights that came in, as far as each batch's reads cover them */
    struct off_cpu off_cpu; /* of the threads that ran them */
};

struct model_file {
    uint32_t path;
    struct model_file_event file;
};

struct paged_weight {
    uint32_t name;
    struct place place;
    uint64_t bytes;
};

/* The time of one thread that is no operation's. */
struct left_out {
    uint64_t stopped_ns;
    uint64_t recorder_ns;
    uint64_t other_ns;
};

struct system {
    const struct query *query;
    struct totals_event totals;
    VECTOR(struct timeline) timelines;
    struct phase_usage phases[ACTIVITY_LIMIT];
    VECTOR(struct model_file) files; /* as each was when it was first loaded */
    VECTOR(struct paged_weight) paged;
    uint64_t paged_unlisted;
    VECTOR(struct left_out) left_out; /* by thread */
    VECTOR(uint64_t) last_read;       /* by thread: what its last batch read beyond weights */
    bool knows_off_cpu;               /* else those times were not measured */
};

struct system *system_begin(const struct analysis *analysis);
void system_finish(const struct analysis *analysis);

/* In prefill and decode. */
struct off_cpu system_inference_off_cpu(const struct system *system);

/* The process that ran the model longest, or else the largest. NULL if none was sampled. */
const struct timeline *system_main_timeline(const struct system *system);

/* The nearest sample at or before a time, or at or after it. There must be some. */
const struct system_point *point_before(const struct timeline *timeline, uint64_t time);
const struct system_point *point_after(const struct timeline *timeline, uint64_t time);

/* Over the stretches in which a quota held, or UNKNOWN if there were none. */
int64_t throttled_between(const struct system_point *first, const struct system_point *last);

/* Some file systems count no reads, but each major fault is one of a page at least. */
static inline uint64_t bytes_read(const struct usage_event *usage)
{
    return MAX(usage->disk_read, usage->major_faults * 4096);
}

/* Of a total between two samples: UNKNOWN if either is. */
static inline int64_t rise_between(int64_t earlier, int64_t later)
{
    return earlier < 0 || later < earlier ? UNKNOWN : later - earlier;
}

#endif
