/* The hottest functions of a profile, and their callers. */
#ifndef TOOL_ANALYSIS_STACKS_FUNCTIONS_H
#define TOOL_ANALYSIS_STACKS_FUNCTIONS_H

#include "tool/analysis/stacks/profile.h"

struct function_time {
    uint32_t function;
    uint64_t ns;            /* that is charged to it */
    uint64_t self_ns;       /* in its own instructions */
    uint64_t total_ns;      /* with all that it calls */
    uint32_t hottest_frame; /* by `ns`, or without that by `total_ns` */
};

typedef VECTOR(struct function_time) function_times;

/* The hottest first. */
function_times stack_profile_functions(const struct stack_profile *profile, unsigned phase);

/* Of such a list: the innermost function that holds half of the phase's samples, with its callees.
 * A grammar's time lies in many small functions, of which none is hot. NULL if the list is empty.
 */
const struct function_time *stack_profile_lead(const struct stack_profile *profile, unsigned phase,
                                               const function_times *times);

/* By frame, as many as the phase's `by_frame`: the time with all callees. */
uint64_t *stack_profile_totals(const struct stack_profile *profile, unsigned phase);

/* "parse ← load ← main": the nearest callers that tell something. NULL if it has none. */
const char *stack_profile_callers(const struct stack_profile *profile, uint32_t frame, size_t most);

/* Adds the line of the summary, if enough samples lie outside the graph. */
void stack_profile_headline(const struct analysis *analysis);

#endif
