/* Replays a run as if one kind of span took less time, for all kinds at once.
 *
 * Each thread keeps, for each kind, how much earlier it would have got to where it is. That grows
 * while such a span is open. Where a thread waited for others, it goes on when the last of them,
 * and it itself, would have been ready. So a span off the critical path saves nothing, and one on
 * it saves only until another path is the longer. */
#ifndef TOOL_ANALYSIS_CAUSAL_REPLAY_H
#define TOOL_ANALYSIS_CAUSAL_REPLAY_H

#include "tool/base/reorder.h"

enum {
    /* Stands for all that the filters let through. */
    KIND_COVERED = 0,
    MOST_KINDS = 512
};

enum move_type {
    MOVE_OPEN,
    MOVE_CLOSE,
    MOVE_SEND, /* the two ends of a flow */
    MOVE_RECEIVE,
    MOVE_PROGRESS,
    MOVE_RESUME, /* after a time off the CPU that is no span's */
    MOVE_END
};

struct move {
    struct dated date;
    uint64_t thread;
    uint64_t flow;
    uint64_t off_cpu_ns;
    enum move_type type;
    uint16_t kinds[2]; /* of the span that opens; KIND_COVERED for none */
    bool is_covered;   /* what follows, by the filters */
    bool is_lockstep;  /* a graph's node, whose time has its workers' waits in it */
};

struct replay_outcome {
    uint64_t duration; /* from the first move to the last that counts */
    double saved[MOST_KINDS];
    double open_ns[MOST_KINDS]; /* over all threads */
    uint64_t threads;
    uint64_t inferred_waits;
    bool has_progress;
};

struct replay *replay_begin(double speedup);

/* They must come in order of time. */
void replay_move(void *state, const void *item);

const struct replay_outcome *replay_finish(struct replay *replay);

#endif
