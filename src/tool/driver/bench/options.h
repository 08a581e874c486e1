/* What `bench` is asked to compare, and how. */
#ifndef TOOL_DRIVER_BENCH_OPTIONS_H
#define TOOL_DRIVER_BENCH_OPTIONS_H

#include "tool/driver/tables.h"

struct contender {
    const char *label; /* "A" */
    const char *command;
    const char *name; /* these may be NULL */
    const char *setup;
    const char *prepare;
    const char *cleanup;
};

struct judged_metric {
    const char *name;
    enum direction direction;
};

struct bench_options {
    VECTOR(struct contender) contenders;
    VECTOR(struct judged_metric) metrics; /* none, for the default */
    const struct traffic *traffic;        /* or NULL */
    uint64_t runs;
    uint64_t warmup;
    uint64_t timeout_ns;
    uint64_t seed;
    double margin;
    bool without_shell;
    bool explains;
};

#endif
