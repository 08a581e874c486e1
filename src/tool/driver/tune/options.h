/* What `tune` is asked to improve, and within which limits. */
#ifndef TOOL_DRIVER_TUNE_OPTIONS_H
#define TOOL_DRIVER_TUNE_OPTIONS_H

#include "tool/driver/words.h"

enum goal {
    GOAL_TOTAL,
    GOAL_FIRST_TOKEN,
    GOAL_TOKENS,
    GOAL_THROUGHPUT
};

struct tune_options {
    words command;
    words tries;         /* each as it was typed */
    const char *traffic; /* or NULL */
    enum goal goal;
    uint64_t time_ns;
    uint64_t max_memory; /* or 0 */
    double max_kl;       /* NaN allows only rounding */
};

#endif
