/* Lanes and slices, as a timeline gives them to its sink. */
#ifndef TOOL_TIMELINE_SLICE_H
#define TOOL_TIMELINE_SLICE_H

#include <sonde/event.h>

#include "tool/timeline/window.h"

enum lane_kind {
    LANE_THREAD,
    LANE_RANGES, /* a thread's spans that need not nest */
    LANE_IO,
    LANE_WORKER, /* of a graph */
    LANE_QUEUE,  /* of a device */
    LANE_SEQUENCE,
    LANE_COUNTER
};

const char *lane_kind_name(enum lane_kind kind);

struct timeline_lane {
    uint32_t id; /* from 1, in the order of appearance */
    enum lane_kind kind;
    uint32_t pid;
    uint32_t tid;  /* 0 if it belongs to no thread */
    bool owns_tid; /* it is the first thread with that id */
    struct text name;
    struct text process;
    bool counts_bytes;
};

struct slice {
    const struct timeline_lane *lane;
    const char *category;
    struct text name;
    uint32_t node; /* its number in the trace, or 0 */
    uint32_t depth;
    int64_t layer; /* or UNKNOWN */
    struct place place;
    uint64_t start;
    /* These two are known at its end. */
    uint64_t duration;
    bool is_unfinished;
    /* These are given at its begin. */
    uint64_t flow_in; /* 0 for none */
    uint64_t flow_out;
    const sonde_field *fields;
    size_t field_count;
    /* Of its node. */
    struct text op;
    struct text weight;
};

/* Any of the functions may be NULL. A lane lasts; the rest is valid during the call. */
struct timeline_sink {
    void *state;
    void (*on_lane)(void *state, const struct timeline_lane *lane);
    void (*on_begin)(void *state, const struct slice *slice);
    void (*on_end)(void *state, const struct slice *slice);
    void (*on_mark)(void *state, const struct slice *slice);
    void (*on_counter)(void *state, const struct timeline_lane *lane, uint64_t time, double value);
    bool wants_fields; /* of spans, which is much slower */
    bool wants_workers;
};

#endif
