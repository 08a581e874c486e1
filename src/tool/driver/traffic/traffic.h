/* The requests of a recording, as they can be sent again. */
#ifndef TOOL_DRIVER_TRAFFIC_TRAFFIC_H
#define TOOL_DRIVER_TRAFFIC_TRAFFIC_H

#include "tool/model/identity.h"
#include "tool/result/result.h"

struct sent_request {
    uint64_t number;
    token_ids prompt;
    uint64_t output; /* tokens */
    uint64_t arrival;
    uint64_t end;
    int64_t after; /* the index of one whose answer its client waited for, or UNKNOWN */
};

struct traffic {
    VECTOR(struct sent_request) requests; /* by arrival */
    struct text answers;                  /* a file for FOLLOW_VARIABLE */
    int64_t vocabulary;
    uint64_t recorded; /* how many requests the trace has, */
    uint64_t unfit;    /* and how many of those cannot be sent again */
    uint64_t clients;  /* the most at once */
    uint64_t longest;  /* prompt with its answer, in the whole trace */
};

/* Takes the requests that arrived in the first `busy_ns` of the time in which any was in flight.
 * Fails if there are none. */
const struct traffic *traffic_read(const char *path, uint64_t busy_ns);

/* Adds a headline and the facts on what is replayed. */
void traffic_describe(const struct traffic *traffic, struct result *result);

#endif
