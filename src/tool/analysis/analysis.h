/* What a view is, and what it has to go by. */
#ifndef TOOL_ANALYSIS_ANALYSIS_H
#define TOOL_ANALYSIS_ANALYSIS_H

#include "tool/analysis/overview.h"

/* The overview is gathered for all of them. */
struct analysis {
    struct trace *trace;
    const struct query *query;
    struct overview *overview;
    struct result *result;
    struct origins *origins;
    struct system *system;
    struct io *io;
    struct heap *heap;
    struct devices *devices;
    struct request_findings *request_findings;
    struct hangs *hangs;
    struct speculation *speculation;
    struct verification *verification;
    struct stack_profile *stacks;
    struct sweep *sweep;
};

struct view {
    const char *name;
    const char *about;
    bool has_layers; /* so that a filter on them means something */
    /* Adds its observers to the trace, and returns its state. Both may be NULL. */
    void *(*begin)(const struct analysis *analysis);
    void (*finish)(const struct analysis *analysis, void *state);
    bool is_of_one_model; /* where several ran, it is made for each */
};

/* For a view that found nothing: a note that says why. `what` is plural. */
void explain_empty(const struct analysis *analysis, const char *what, const char *hint);

#endif
