/* Pairs the plain spans that begin and end within one block, which needs no other block.
 *
 * The longest traces are mostly such spans. A reader that wants only their durations steps over a
 * whole run of them at once. */
#ifndef TOOL_TRACE_SPAN_RUNS_H
#define TOOL_TRACE_SPAN_RUNS_H

#include "core/format/file.h"
#include "core/format/payload.h"

/* Spans that are alike in all of these. */
struct closed_spans {
    uint32_t id; /* of their name, in their process's dictionary */
    uint32_t duration;
    uint32_t self;
    uint32_t count;
};

/* A place between two events of a block. */
struct block_position {
    uint32_t offsets[COLUMN_COUNT];
    uint32_t spans; /* that closed before it */
    uint64_t ticks;
};

/* Consecutive events of one thread, each of which begins or ends a span that lies wholly in it. */
struct span_run {
    struct block_position from;
    struct block_position to;
    uint64_t outermost_ns; /* in the spans that no other of the run holds */
    uint32_t first_group;
    uint32_t groups;
};

enum {
    RUN_LEAST_SPANS = 2,
    RUN_MOST_DEPTH = 64,
    RUN_GROUP_BITS = 12,
    BLOCK_MOST_SPANS = BLOCK_MAX_EVENTS / 2
};

struct span_runs {
    size_t count;
    struct span_run items[BLOCK_MOST_SPANS / RUN_LEAST_SPANS]; /* in order */
    struct closed_spans groups[BLOCK_MOST_SPANS];
};

/* Each thread has its own, so that only the groups move between the CPUs' caches. */
struct span_scratch {
    struct closed_spans spans[BLOCK_MOST_SPANS]; /* one by one */
    uint32_t latest_group[1 << RUN_GROUP_BITS];  /* by a hash */
    struct list_space lists;
};

/* Any thread may call it. It stops at an event that is malformed. */
void span_runs_find(struct span_runs *runs, struct span_scratch *scratch,
                    const struct text *columns, uint64_t tick_length);

#endif
