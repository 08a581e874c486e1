/* The sampled time outside the graph, by call stack and function. */
#ifndef TOOL_ANALYSIS_STACKS_PROFILE_H
#define TOOL_ANALYSIS_STACKS_PROFILE_H

#include "tool/analysis/analysis.h"
#include "tool/model/samples.h"

struct phase_time {
    uint64_t samples;
    uint64_t ns;
    uint64_t elapsed_ns; /* by the clock, with the graphs; 0 if that has no meaning */
    VECTOR(uint64_t) by_frame;
};

struct request_time {
    uint64_t request;
    uint64_t ns[SAMPLED_PHASE_LIMIT];
    uint64_t elapsed_ns;
    uint32_t hottest;
    uint64_t hottest_ns;
};

struct stack_profile {
    const struct query *query;
    struct samples *samples;
    struct phase_time phases[SAMPLED_PHASE_LIMIT];
    VECTOR(struct request_time) requests;
    bool lacks_requests; /* there were too many */
    struct tallies *tallies;
};

struct stack_profile *stack_profile_begin(const struct analysis *analysis);

/* After the reading. Adds the facts, and the finding on lost samples. */
void stack_profile_finish(const struct analysis *analysis);

/* What function_traits() says of its function. */
unsigned stack_frame_traits(const struct stack_profile *profile, uint32_t frame);

/* A sample is charged to its innermost frame that is not the C or C++ library's. */
uint32_t stack_frame_charged(const struct stack_profile *profile, uint32_t frame);

static inline const char *stack_function_name(const struct stack_profile *profile,
                                              uint32_t function)
{
    return profile->samples->calls.functions.items[function].name;
}

/* The function that has most of so much time between the calls for a token, or NULL. */
const char *stack_profile_culprit(const struct stack_profile *profile, int64_t token, double ns);

/* False for an engine that marks no operations: all of its time would seem to lie outside them. */
bool stack_profile_knows_graphs(const struct analysis *analysis);

#endif
